# SPDX-License-Identifier: MIT
# liboncpu, which needs only libc, and the oncpu command.

LIBDIR ?= $(PREFIX)/lib
ONCPU_SONAME := liboncpu.so.0
ONCPU_OBJECTS := $(call objects,$(wildcard user/oncpu/lib/*.c))

# Calls within the library stay direct.
$(ONCPU_OBJECTS): PART_FLAGS := -fno-semantic-interposition

$(BUILD)/liboncpu.a: $(ONCPU_OBJECTS)
	$(archive)

$(BUILD)/$(ONCPU_SONAME): private LDLIBS := -shared -Wl,-soname,$(ONCPU_SONAME),-z,defs
$(BUILD)/$(ONCPU_SONAME): $(ONCPU_OBJECTS)
	$(link)

$(BUILD)/liboncpu.so: $(BUILD)/$(ONCPU_SONAME)
	$(Q)ln -sf $(ONCPU_SONAME) $@

$(call objects,user/oncpu/daemon/provider.c): $(BUILD)/skel/oncpu.skel.h
$(call objects,user/oncpu/daemon/maps.c): $(BUILD)/skel/oncpu_maps.skel.h

$(BUILD)/oncpu: private LDLIBS := -lbpf -lcap -pthread
$(BUILD)/oncpu: $(call objects,$(wildcard user/oncpu/daemon/*.c)) $(BUILD)/liboncpu.a \
		$(BUILD)/libkernel.a $(BUILD)/libbase.a
	$(link)

all: $(BUILD)/oncpu $(BUILD)/liboncpu.a $(BUILD)/liboncpu.so

$(BUILD)/lint/user/oncpu/example/counter.c.tidy: TIDY_FLAGS += -Iuser/oncpu/lib

.PHONY: install-oncpu

install: install-oncpu
install-oncpu: $(BUILD)/oncpu $(BUILD)/liboncpu.a $(BUILD)/liboncpu.so
	$(call say,INSTALL,oncpu)
	$(Q)install -D -t $(DESTDIR)$(PREFIX)/bin $(BUILD)/oncpu
	$(Q)install -Dm644 -t $(DESTDIR)$(LIBDIR) $(BUILD)/liboncpu.a $(BUILD)/$(ONCPU_SONAME)
	$(Q)ln -sf $(ONCPU_SONAME) $(DESTDIR)$(LIBDIR)/liboncpu.so
	$(Q)install -Dm644 -t $(DESTDIR)$(PREFIX)/include user/oncpu/lib/oncpu.h kmod/oncpu_uapi.h
	$(Q)install -Dm644 -t $(DESTDIR)$(PREFIX)/share/man/man3 user/oncpu/lib/liboncpu.3
	$(Q)install -Dm644 -t $(DESTDIR)$(PREFIX)/share/doc/oncpu $(wildcard user/oncpu/example/*)
	$(Q)sed 's|@VERSION@|$(VERSION)|; s|@LIBDIR@|$(LIBDIR)|; s|@PREFIX@|$(PREFIX)|' \
		user/oncpu/lib/oncpu.pc.in | install -Dm644 /dev/stdin $(DESTDIR)$(LIBDIR)/pkgconfig/oncpu.pc
