# SPDX-License-Identifier: MIT
# The demo, the tests, the linters and the benchmarks, each with the set-up that it needs.

export PGSTALL_CACHE ?= /var/cache/pgstall-dev
export PGSTALL_BUILD = $(BUILD)
export PYTHONDONTWRITEBYTECODE := 1

JOBS := $(shell nproc)
TEST_PG_CONFIG := $(firstword $(subst :, ,$(PGSTALL_PG_CONFIGS)) \
	$(PGSTALL_CACHE)/debian-15/usr/lib/postgresql/15/bin/pg_config)
SUBMAKE_FLAGS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS)) PG_CONFIG=$(TEST_PG_CONFIG)

.PHONY: demo check test test-slow test-builds test-guests test-all lint bench FORCE

# Set-up is the remaking of an included file, so make starts again and sees what was installed.
SETUP_GOALS := $(sort $(patsubst bench-%,bench,$(filter demo test test-slow test-builds \
	test-guests test-arm64 test-debug-kernel test-packages test-sanitized fuzz chaos soak \
	lint bench bench-%,$(MAKECMDGOALS))))
ifneq ($(SETUP_GOALS),)
ifndef MAKE_RESTARTS
include $(BUILD)/setup.mk
$(BUILD)/setup.mk: FORCE
	$(Q)for goal in $(SETUP_GOALS); do .ci/setup/run $$goal || exit; done
	$(Q)mkdir -p $(@D) && touch $@
endif
endif

demo:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all
	$(Q)$(PYTHON) -m tests.demo

# $(call run_tests,STAGES[,FLAGS]). tests/run explains stages, and tests/harness/tiers.py the groups.
run_tests = tests/run $(1) -- $(PYTHON) -m pytest $(2) $(PYTEST_FLAGS)

check:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all test-programs
	$(Q)$(call run_tests,'check:1/2 check:2/2')

# No server's test shares the CPUs with the guest, and the timed ones share them with nothing.
test:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all test-programs first-guest-module arm64-quick
	$(Q)$(call run_tests,'check one_guest' 'live:1/2 live:2/2' timed)

test-slow:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all test-programs
	$(Q)$(call run_tests,slow)

test-builds: STAGES := 'live,builds:1/2 live,builds:2/2' timed
test-builds:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all test-programs
	$(Q)$(call run_tests,$(STAGES),--every-build)

test-guests:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all test-programs guest-modules
	$(Q)$(call run_tests,'all_guests one_guest')

# One after another, whatever -j says, and on past a failure.
test-all:
	$(Q)failed=; \
	for goal in test test-slow test-builds test-guests test-arm64 test-debug-kernel \
		test-packages test-sanitized fuzz chaos; do \
		$(MAKE) $$goal || failed="$$failed $$goal"; \
	done; \
	[ -z "$$failed" ] || { echo "These targets failed:$$failed" >&2; exit 1; }

# Benchmarks that ran side by side would measure each other.
ifneq ($(filter bench,$(SETUP_GOALS)),)
.NOTPARALLEL:
endif

include tests/lint.mk tests/sanitized.mk
