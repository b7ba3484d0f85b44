# SPDX-License-Identifier: MIT

$(BUILD)/tests/recording-synthesize: LDLIBS += -ljansson -lz -lzstd -lm
$(BUILD)/tests/recording-synthesize: $(call objects,tests/recording/synthesize.c) \
	$(BUILD)/libmodel.a $(BUILD)/libbase.a
	$(link)

test-programs: $(BUILD)/tests/recording-synthesize

.PHONY: bench-report

bench: bench-report

bench-report: $(BUILD)/pgstall $(BUILD)/tests/recording-synthesize
	$(Q)$(PYTHON) -m tests.bench.report $(BENCH_FLAGS)
