# SPDX-License-Identifier: MIT

$(BUILD)/libbase.a: $(call objects,$(wildcard user/base/*.c))
	$(archive)
