# SPDX-License-Identifier: MIT
# What makes long recordings for the page's tests.

$(BUILD)/tests/page-replay: LDLIBS += -ljansson -lz -lzstd -lm
$(BUILD)/tests/page-replay: $(call objects,tests/page/replay.c) $(BUILD)/libmodel.a \
	$(BUILD)/libbase.a
	$(link)

test-programs: $(BUILD)/tests/page-replay
