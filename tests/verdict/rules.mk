# SPDX-License-Identifier: MIT

VERDICT_PROGRAMS := $(BUILD)/tests/verdict/sample $(BUILD)/tests/verdict/explain

$(VERDICT_PROGRAMS): LDLIBS += $(PGSTALL_LIBS) $(BINARY_LIBS)
$(VERDICT_PROGRAMS): $(BUILD)/tests/verdict/%: $(BUILD)/obj/tests/verdict/%.o $(PGSTALL_ARCHIVES)
	$(link)

test-programs: $(VERDICT_PROGRAMS)
unit-programs: $(BUILD)/tests/verdict/explain
