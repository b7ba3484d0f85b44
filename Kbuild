# SPDX-License-Identifier: GPL-2.0
obj-m := oncpu.o
oncpu-y := kmod/device.o kmod/table.o kmod/member.o kmod/holds.o
