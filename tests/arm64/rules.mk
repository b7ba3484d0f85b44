# SPDX-License-Identifier: MIT
# The cross builds for arm64: a quick one for `make test`, and all that `make test-arm64` runs.

.PHONY: arm64-quick arm64-programs test-arm64

# $(call arm64_make,FOLDER,TARGETS[,VARIABLES])
arm64_make = $(MAKE) ARCH=arm64 BUILD=$(BUILD)/$(1) PG_CONFIG=$(PGSTALL_CACHE)/arm64-sysroot/pg_config \
	PAGE_WASM=$(PAGE_WASM) $(3) $(addprefix $(BUILD)/$(1)/,$(2))

ARM64_CHECKED := pgstall oncpu tests/binary-dump tests/arm64/decode tests/arm64/patch_test

# The page's WebAssembly is the same for every processor.
arm64-quick arm64-programs: $(PAGE_WASM)

arm64-quick:
	+$(Q)$(call arm64_make,arm64-quick,$(ARM64_CHECKED) pg_oncpu.so,CFLAGS=-O0)

# Branch protection is for the guest whose processor signs return addresses. To others it is nops.
arm64-programs:
	+$(Q)$(call arm64_make,arm64,pgstall oncpu liboncpu.so tests/binary-dump tests/server/ask \
		tests/oncpu/conformance tests/pg_oncpu/liar kmod/linux-6.1/oncpu.ko,\
		CFLAGS='-O2 -g -mbranch-protection=standard')

test-arm64:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) arm64-quick arm64-programs
	$(Q)$(call run_tests,arm64,tests/arm64)

$(BUILD)/tests/arm64/decode: $(call objects,tests/arm64/decode.c) $(BUILD)/libbinary.a
	$(link)

$(BUILD)/tests/arm64/patch_test: LDLIBS += -lcmocka
$(BUILD)/tests/arm64/patch_test: $(call objects,tests/unit/patch_test.c \
		user/pg_oncpu/patch.c user/pg_oncpu/arch/$(ISA)/call.c) $(BUILD)/libbase.a
	$(link)

ifeq ($(ARCH),arm64)
$(BUILD)/kmod/linux-6.1/oncpu.ko: Kbuild $(wildcard kmod/*.[ch])
	$(call say,KBUILD,$@)
	$(call kbuild,$(PGSTALL_CACHE)/arm64-linux-6.1/build,$(@D),CONFIG_DEBUG_INFO_BTF_MODULES=)
	$(Q)touch $@
endif

$(patsubst %,$(BUILD)/lint/%.tidy,$(shell find user -path '*/arch/aarch64/*.c')): \
	TIDY_FLAGS += --target=aarch64-linux-gnu -idirafter /usr/include
