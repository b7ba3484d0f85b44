# SPDX-License-Identifier: MIT

# What a program that links libbinary.a (before libbase.a) adds to its LDLIBS.
BINARY_LIBS := -lcapstone -ldw -lelf

$(BUILD)/libbinary.a: $(call objects_under,user/binary)
	$(archive)

all: $(BUILD)/libbinary.a
