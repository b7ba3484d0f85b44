# SPDX-License-Identifier: MIT
# What a page is made of. It is all built into the program, so that a page needs nothing else.

# From libjs-dygraphs.
DYGRAPHS ?= /usr/share/javascript/dygraphs
DYGRAPHS_DOC ?= /usr/share/doc/libjs-dygraphs

# From wasi-libc. The linker is lld's, and libclang-rt-dev-wasm32 has clang's own routines.
WASI_SYSROOT ?= /usr
WASI_LICENCE ?= /usr/share/doc/wasi-libc/copyright

# A build root without those may be given a module that was made elsewhere from the same source.
PAGE_WASM ?= $(WASM_BUILD)/page.wasm

HTML := user/pgstall/report/html

# The page's module is the report's own code. It is the same whatever the program is compiled for.
WASM_BUILD := $(or $(PLAIN_BUILD),$(BUILD))/wasm
WASM_SOURCES := $(addprefix user/base/,alloc.c text.c units.c) \
	$(filter-out %/blockers.c %/lock_graph.c,$(wildcard user/pgstall/model/*.c)) \
	$(wildcard user/pgstall/model/rows/*.c) \
	$(addprefix user/pgstall/model/recording/,decode.c format.c interval.c) \
	$(addprefix user/pgstall/report/,describe.c describe_active.c json.c lock_roots.c overhead.c \
		text_detail.c text_time.c write_verdict.c) \
	$(wildcard $(addprefix user/pgstall/report/verdict/,*.c rules/*.c)) \
	$(wildcard $(HTML)/view*.c $(HTML)/arch/wasm32/*.c)
WASM_OBJECTS := $(patsubst %.c,$(WASM_BUILD)/%.o,$(sort $(WASM_SOURCES)))
WASM_EXPORTS := line_decode line_free sum_add sum_take_view sum_take_groups malloc
WASM_TARGET = --target=wasm32-wasi --sysroot=$(WASI_SYSROOT) -mbulk-memory -O2
WASM_NEEDS := install wasi-libc, lld and libclang-rt-dev-wasm32

# uthash is only a header, so the host's serves.
$(WASM_OBJECTS): $(WASM_BUILD)/%.o: %.c | $(WASI_LICENCE)
	$(call say,WASM,$<)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(WASM_TARGET) $(BASE_FLAGS) $(WARNINGS) -isystem $(HTML)/arch/wasm32/include \
		-idirafter /usr/include -MD -MP -c -o $@ $<

$(WASM_BUILD)/page.wasm: $(WASM_OBJECTS)
	$(call say,LINK,$@)
	$(Q)$(CLANG) $(WASM_TARGET) -mexec-model=reactor -o $@ $^ $(WASM_EXPORTS:%=-Wl,--export=%) \
		-Wl,--wrap=qsort,--strip-all,--stack-first,-z,stack-size=1048576 || \
		{ echo 'If a linker or a library is missing, $(WASM_NEEDS).' >&2; exit 1; }

-include $(WASM_OBJECTS:.o=.d)

PAGE_FLAGS := $(foreach name,DYGRAPHS DYGRAPHS_DOC WASI_LICENCE PAGE_WASM,-D$(name)='"$($(name))"')
$(call objects,$(HTML)/page.c): PART_FLAGS := $(PAGE_FLAGS)
$(BUILD)/lint/$(HTML)/page.c.tidy: TIDY_FLAGS += $(PAGE_FLAGS)
$(call objects,$(HTML)/page.c): $(wildcard $(addprefix $(HTML)/*.,html css js)) \
	$(PAGE_WASM) $(WASI_LICENCE) $(addprefix $(DYGRAPHS)/,dygraph.min.js dygraph.css)

$(DYGRAPHS)/%:
	$(error $@ is missing: install libjs-dygraphs, or set DYGRAPHS)

$(WASI_LICENCE):
	$(error $@ is missing: $(WASM_NEEDS), or set WASI_SYSROOT and WASI_LICENCE)
