# SPDX-License-Identifier: GPL-2.0
obj-m := oncpu.o
oncpu-y := kmod/device.o kmod/table.o kmod/member.o kmod/holds.o

ccflags-y := -I$(obj) $(if $(filter -std=gnu89,$(KBUILD_CFLAGS)),-std=gnu11) \
	-Wno-declaration-after-statement

# Vendors backport freely, so kmod/trials.c tries what the kernel has, and its version is not asked.
# The release is in the command so that a build for another kernel tries again.
oncpu_trials := VM_FLAGS_CLEAR HRTIMER_SETUP SWITCH_PREV_STATE EXIT_GROUP_DEAD

quiet_cmd_oncpu_try = TRY     $@
      cmd_oncpu_try = { echo '/* $(KERNELRELEASE) */'; set +e; for trial in $(oncpu_trials); do \
	$(CC) $(c_flags) -Werror=implicit-function-declaration -Werror=incompatible-pointer-types \
		-DTRY_$$trial -fsyntax-only $< 2>/dev/null && echo "$(pound)define HAVE_$$trial"; \
	done; rm -f $(depfile); } >$@

targets += kernel_features.h
$(obj)/kernel_features.h: $(src)/kmod/trials.c FORCE
	$(call if_changed,oncpu_try)

$(addprefix $(obj)/,$(oncpu-y)): $(obj)/kernel_features.h
