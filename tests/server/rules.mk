# SPDX-License-Identifier: MIT

$(BUILD)/tests/server/ask: LDLIBS += $(BINARY_LIBS)
$(BUILD)/tests/server/ask: $(call objects,tests/server/ask.c) $(BUILD)/libserver.a \
		$(BUILD)/libmodel.a \
		$(BUILD)/libbinary.a $(BUILD)/libbase.a
	$(link)

test-programs: $(BUILD)/tests/server/ask
