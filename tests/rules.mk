# SPDX-License-Identifier: MIT
# The demo, the tests, the linters and the benchmarks, each with the set-up that it needs.

export PGSTALL_CACHE ?= /var/cache/pgstall-dev
export PGSTALL_BUILD = $(BUILD)
export PYTHONDONTWRITEBYTECODE := 1

JOBS := $(shell nproc)
TEST_PG_CONFIG := $(firstword $(subst :, ,$(PGSTALL_PG_CONFIGS)) \
	$(PGSTALL_CACHE)/debian-15/usr/lib/postgresql/15/bin/pg_config)
SUBMAKE_FLAGS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS)) PG_CONFIG=$(TEST_PG_CONFIG)

.PHONY: demo test test-builds lint bench FORCE

# Set-up is the remaking of an included file, so make starts again and sees what was installed.
SETUP_GOALS := $(sort $(filter demo test lint bench,\
	$(patsubst bench-%,bench,$(patsubst test-sanitized,test,$(patsubst test-builds,test,$(MAKECMDGOALS:fuzz=test))))))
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

test:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all test-programs sanitized
	$(Q)tests/run $(PYTHON) -m pytest $(PYTEST_FLAGS)

test-builds:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all test-programs
	$(Q)$(PYTHON) -m pytest --every-build $(PYTEST_FLAGS)

# Benchmarks that ran side by side would measure each other.
ifneq ($(filter bench,$(SETUP_GOALS)),)
.NOTPARALLEL:
endif

include tests/lint.mk tests/sanitized.mk
