# SPDX-License-Identifier: MIT
# The module for each guest kernel in the cache, sparse's check of it, and the debug kernel's tests.

GUEST_CACHE := $(or $(PGSTALL_CACHE),/var/cache/pgstall-dev)
GUEST_KERNELS := $(patsubst $(GUEST_CACHE)/%/build,%,$(wildcard $(GUEST_CACHE)/linux-*/build))
KMOD_SOURCES := Kbuild $(wildcard kmod/*.[ch])

# A kernel from a newer suite comes with its own compiler: see .ci/setup/steps.d/kernels.
guest_compiler = $(or $(wildcard $(GUEST_CACHE)/linux-$(1)/usr/bin/*-gnu-gcc-[0-9]*),$(CC))

# The module needs no BTF of its own, and making it needs pahole.
$(BUILD)/kmod/linux-%/oncpu.ko: $(KMOD_SOURCES) $(GUEST_CACHE)/linux-%/vmlinuz
	$(call say,KBUILD,$@)
	$(call kbuild,$(GUEST_CACHE)/linux-$*/build,$(@D),\
		CONFIG_DEBUG_INFO_BTF_MODULES= CC=$(call guest_compiler,$*))
	$(Q)touch $@

$(BUILD)/kmod/wake_self/wake_self.ko: $(wildcard tests/guest/wake_self/*) \
		$(GUEST_CACHE)/linux-6.1-debug/vmlinuz
	$(call say,KBUILD,$@)
	$(Q)mkdir -p $(@D) && ln -sf $(CURDIR)/tests/guest/wake_self/* $(@D)
	+$(Q)$(MAKE) $(if $(Q),-s) -C $(GUEST_CACHE)/linux-6.1-debug/build M=$(abspath $(@D)) modules

.PHONY: guest-modules first-guest-module lint-sparse test-debug-kernel

test-debug-kernel:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) $(BUILD)/liboncpu.so $(BUILD)/tests/oncpu/conformance \
		$(BUILD)/kmod/linux-6.1-debug/oncpu.ko $(BUILD)/kmod/wake_self/wake_self.ko
	$(Q)$(call run_tests,debug_kernel,tests/guest)

guest-modules: $(GUEST_KERNELS:%=$(BUILD)/kmod/%/oncpu.ko)
first-guest-module: $(patsubst %,$(BUILD)/kmod/%/oncpu.ko,$(filter linux-6.1,$(GUEST_KERNELS)))

lint-sparse:
	$(call say,SPARSE,kmod)
	$(call kbuild,$(GUEST_CACHE)/linux-6.1/build,$(BUILD)/kmod/linux-6.1,\
		CONFIG_DEBUG_INFO_BTF_MODULES= C=2 CF=-Wsparse-error)
