# SPDX-License-Identifier: MIT

$(BUILD)/libkernel.a: $(call objects,$(wildcard user/kernel/*.c))
	$(archive)
