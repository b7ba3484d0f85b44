# SPDX-License-Identifier: MIT
# The module for each guest kernel in the cache, and sparse's check of it.

GUEST_CACHE := $(or $(PGSTALL_CACHE),/var/cache/pgstall-dev)
GUEST_KERNELS := $(patsubst $(GUEST_CACHE)/%/build,%,$(wildcard $(GUEST_CACHE)/linux-*/build))
KMOD_SOURCES := Kbuild $(wildcard kmod/*.[ch])

# The module needs no BTF of its own, and making it needs pahole.
$(BUILD)/kmod/linux-%/oncpu.ko: $(KMOD_SOURCES) $(GUEST_CACHE)/linux-%/vmlinuz
	$(call say,KBUILD,$@)
	$(call kbuild,$(GUEST_CACHE)/linux-$*/build,$(@D),CONFIG_DEBUG_INFO_BTF_MODULES=)
	$(Q)touch $@

.PHONY: guest-modules first-guest-module lint-sparse

guest-modules: $(GUEST_KERNELS:%=$(BUILD)/kmod/%/oncpu.ko)
first-guest-module: $(patsubst %,$(BUILD)/kmod/%/oncpu.ko,$(filter linux-6.1,$(GUEST_KERNELS)))

lint-sparse:
	$(call say,SPARSE,kmod)
	$(call kbuild,$(GUEST_CACHE)/linux-6.1/build,$(BUILD)/kmod/linux-6.1,\
		CONFIG_DEBUG_INFO_BTF_MODULES= C=2 CF=-Wsparse-error)
