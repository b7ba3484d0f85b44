# SPDX-License-Identifier: MIT
# The long runs: pgstall killed under load, and pgstall left running.

CHAOS_ROUNDS ?= 200
CHAOS_SEED ?= 1
SOAK_MINUTES ?= 20

.PHONY: chaos soak

chaos:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all
	$(Q)$(call run_tests,chaos)
	$(Q)$(PYTHON) -m tests.production.chaos --rounds $(CHAOS_ROUNDS) --seed $(CHAOS_SEED)

soak:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all
	$(Q)$(PYTHON) -m tests.production.soak --minutes $(SOAK_MINUTES)
