# SPDX-License-Identifier: MIT
# The pgstall command, from an archive for each of its layers.

PGSTALL_LIBS := -lbpf -lcap -lpfm -ljansson -lmicrohttpd -lncursesw -ltinfo -lz -lzstd -lm -ldl -pthread

# Each archive comes before those that it uses.
PGSTALL_LAYERS := report trace blockers server model
PGSTALL_ARCHIVES := $(patsubst %,$(BUILD)/lib%.a,$(PGSTALL_LAYERS) binary kernel base)

$(foreach layer,$(PGSTALL_LAYERS),\
	$(eval $(BUILD)/lib$(layer).a: $(call objects_under,user/pgstall/$(layer))))
$(PGSTALL_LAYERS:%=$(BUILD)/lib%.a):
	$(archive)

$(call objects_under,user/pgstall/blockers): | $(BUILD)/skel/blockers.skel.h
$(call objects_under,user/pgstall/trace): | \
	$(patsubst bpf/trace/%.bpf.c,$(BUILD)/skel/%.skel.h,$(wildcard bpf/trace/*.bpf.c))

# A source's functions have the parameters that `struct source` gives them, needed or not.
$(call objects_under,user/pgstall/trace/sources): PART_FLAGS := -Wno-unused-parameter

all: $(BUILD)/pgstall

$(BUILD)/pgstall: LDLIBS += $(PGSTALL_LIBS) $(BINARY_LIBS)
$(BUILD)/pgstall: $(call objects_under,user/pgstall/cmd) $(PGSTALL_ARCHIVES)
	$(link)

.PHONY: install-pgstall
install: install-pgstall
install-pgstall: $(BUILD)/pgstall
	$(call say,INSTALL,pgstall)
	$(Q)install -D -m 755 $< $(DESTDIR)$(PREFIX)/bin/pgstall
