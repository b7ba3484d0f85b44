# SPDX-License-Identifier: MIT
# The long runs that `make test` has only a taste of.

CHAOS_ROUNDS ?= 200
CHAOS_SEED ?= 1
SOAK_MINUTES ?= 20

.PHONY: chaos soak

chaos:
	$(Q).ci/setup/run demo
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all
	$(Q)$(PYTHON) -m tests.production.chaos --rounds $(CHAOS_ROUNDS) --seed $(CHAOS_SEED)

soak:
	$(Q).ci/setup/run demo
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all
	$(Q)$(PYTHON) -m tests.production.soak --minutes $(SOAK_MINUTES)
