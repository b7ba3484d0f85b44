# SPDX-License-Identifier: MIT
# The page's benchmark. BENCH_FLAGS=--help lists its options.

$(BUILD)/tests/page-replay: LDLIBS += -ljansson -lz -lzstd -lm
$(BUILD)/tests/page-replay: $(call objects,tests/page/replay.c) $(BUILD)/libmodel.a \
	$(BUILD)/libbase.a
	$(link)

test-programs: $(BUILD)/tests/page-replay

.PHONY: bench-page

bench: bench-page

bench-page: $(BUILD)/pgstall $(BUILD)/tests/page-replay
	$(Q)$(PYTHON) -m tests.bench.page $(BENCH_FLAGS)
