# SPDX-License-Identifier: MIT
# Shared build rules. Each part adds its own targets in a rules.mk beside its source.

VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
PYTHON ?= /usr/bin/python3

include user/base/arch/cross.mk user/base/arch/arch.mk

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror
BASE_FLAGS := -std=gnu11 -D_GNU_SOURCE -DPGSTALL_VERSION='"$(VERSION)"' -I. -Iuser \
	-isystem $(BUILD)/skel
BPF_FLAGS = -target bpf -mcpu=v3 -O2 -g -D__TARGET_ARCH_$(BPF_ISA) -I. \
	-idirafter $(SYSROOT)/usr/include/$(shell $(CC) -print-multiarch)

ifeq ($(V),1)
Q :=
say = @:
else
Q := @
say = @printf '  %-7s %s\n' $(1) $(2)
MAKEFLAGS += --no-print-directory
endif

# $(call objects,SOURCES): the object files of those C sources.
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

# $(call objects_under,FOLDERS): those of every C source in or below the folders, but for the
# sources of other instruction sets.
objects_under = $(call objects,$(sort $(shell find $(1) -name '*.c' \
	\( ! -path '*/arch/*/*' -o -path '*/arch/$(ISA)/*' \))))

# The recipe of a program: its objects and archives, then the target's own LDLIBS.
define link
$(call say,LINK,$@)
$(Q)mkdir -p $(@D)
$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a,$^) $(LDLIBS)
endef

define archive
$(call say,AR,$@)
$(Q)rm -f $@ && $(AR) qcs $@ $^
endef

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all test-programs install clean

all test-programs install:

include $(sort $(shell find kmod user -name rules.mk)) \
	$(sort $(wildcard tests/*/rules.mk)) $(wildcard tests/rules.mk)

$(BUILD)/obj/%.o: %.c
	$(call say,CC,$<)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(BASE_FLAGS) $(WARNINGS) -fPIC $(CPPFLAGS) $(CFLAGS) $(PART_FLAGS) \
		-MD -MP -c -o $@ $<

vpath %.bpf.c $(wildcard bpf/*/)

$(BUILD)/bpf/%.bpf.o: %.bpf.c
	$(call say,BPF,$<)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_FLAGS) $(WARNINGS) -Wno-unused-parameter -MD -MP -MT $@ -MF $(@:.o=.d) \
		-c -o $@.full $<
	$(Q)$(BPFTOOL) gen object $@ $@.full

$(BUILD)/skel/%.skel.h: $(or $(PLAIN_BUILD),$(BUILD))/bpf/%.bpf.o
	$(call say,SKEL,$@)
	$(Q)mkdir -p $(@D)
	$(Q)(echo '/* NOLINTBEGIN */' && $(BPFTOOL) gen skeleton $< name $*_bpf && \
		echo '/* NOLINTEND */') >$@

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj $(BUILD)/bpf -name '*.d' 2>/dev/null)
