# SPDX-License-Identifier: MIT

$(BUILD)/tests/binary-dump: LDLIBS += $(BINARY_LIBS) -ljansson
$(BUILD)/tests/binary-dump: $(call objects,tests/binary/dump.c) $(BUILD)/libbinary.a \
	$(BUILD)/libbase.a
	$(link)

test-programs: $(BUILD)/tests/binary-dump

.PHONY: bench-binary

bench: bench-binary

bench-binary: $(BUILD)/tests/binary-dump
	$(Q)$(PYTHON) -m tests.binary.bench
