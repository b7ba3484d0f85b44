# SPDX-License-Identifier: MIT
# `make golden` rewrites the expected outputs, after a change that is meant to alter them.

$(BUILD)/tests/golden/metrics: LDLIBS += $(PGSTALL_LIBS) $(BINARY_LIBS)
$(BUILD)/tests/golden/metrics: $(call objects,tests/golden/metrics.c) $(PGSTALL_ARCHIVES)
	$(link)

test-programs: $(BUILD)/tests/golden/metrics

.PHONY: golden

golden: $(BUILD)/pgstall $(BUILD)/tests/golden/metrics
	$(Q)$(PYTHON) -m tests.golden.outputs
