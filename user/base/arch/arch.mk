# SPDX-License-Identifier: MIT
# Picks the instruction set: the one that $(CC) compiles for. Sources in an arch/$(ISA) folder are
# built for it alone. Each header that lies directly in an arch/ folder includes its own variant.

ISA := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))

# BPF is compiled for no processor, so its headers learn of one by libbpf's name for it.
BPF_ISA_x86_64 := x86
BPF_ISA_aarch64 := arm64

BPF_ISA = $(or $(BPF_ISA_$(ISA)),\
	$(error $(CC) compiles for $(ISA), but only x86-64 and arm64 are supported))
