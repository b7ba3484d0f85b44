# SPDX-License-Identifier: MIT
# A second build, with ASan, UBSan and libFuzzer's coverage, and the goals that run it.

FUZZ_SECONDS ?= 60

# Clang 14's ASan can put its heap on top of a PIE where vm.mmap_rnd_bits is 32. Tracing
# comparisons would halve the fuzzers' speed, and make their course depend on addresses.
SANITIZED_FLAGS = BUILD=$(BUILD)/sanitized PLAIN_BUILD=$(BUILD) CC=$(CLANG) LDFLAGS=-no-pie \
	CFLAGS='-O1 -gline-tables-only -fno-omit-frame-pointer -fno-inline-functions \
	-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all \
	-fno-sanitize-coverage=trace-cmp,stack-depth -Wno-missing-field-initializers'

.PHONY: sanitized sanitized-all test-sanitized fuzz

# What the tests of the group `sanitizers` run.
sanitized: $(LINT_SKELETONS)
	$(Q)$(MAKE) $(SANITIZED_FLAGS) $(addprefix $(BUILD)/sanitized/,pgstall oncpu) \
		unit-programs fuzz-programs

# Python loads liboncpu.so, and has no sanitizer's runtime.
sanitized-all: sanitized $(BUILD)/liboncpu.so
	$(Q)$(MAKE) $(SANITIZED_FLAGS) test-programs
	$(Q)ln -sf ../liboncpu.so $(BUILD)/sanitized/

test-sanitized: STAGES := 'check,sanitizers' 'live:1/2 live:2/2' timed
test-sanitized:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) sanitized-all
	$(Q)PGSTALL_BUILD=$(BUILD)/sanitized $(call run_tests,$(STAGES))

fuzz:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) sanitized
	$(Q)PGSTALL_FUZZ_SECONDS=$(FUZZ_SECONDS) $(PYTHON) -m pytest -v -rP \
		tests/fuzz/test_targets.py $(PYTEST_FLAGS)
