# SPDX-License-Identifier: MIT
# `make ARCH=arm64` picks the cross tools. ARCH and CROSS_COMPILE are as for the kernel.
#
# The libraries are those under SYSROOT: by default the ones that `.ci/setup/run arm64` has unpacked,
# or else Debian's multiarch packages.

ifneq ($(filter arm64 aarch64,$(ARCH)),)
ifeq ($(filter aarch64-%,$(shell $(CC) -dumpmachine)),)
override ARCH := arm64
export CROSS_COMPILE ?= aarch64-linux-gnu-
SYSROOT ?= $(wildcard $(or $(PGSTALL_CACHE),/var/cache/pgstall-dev)/arm64-sysroot)
CC := $(CROSS_COMPILE)gcc $(SYSROOT:%=--sysroot=%)
AR := $(CROSS_COMPILE)ar
# This machine's own pg_config would describe a server of the wrong kind.
PG_CONFIG ?= $(or $(SYSROOT:%=%/pg_config),$(CROSS_COMPILE)pg_config)
ifeq ($(shell command -v $(CROSS_COMPILE)gcc),)
$(error there is no $(CROSS_COMPILE)gcc: run `sudo .ci/setup/run arm64`, or set CROSS_COMPILE)
endif
endif
else ifeq ($(origin ARCH),command line)
ifneq ($(ARCH:amd64=x86_64),$(shell uname -m))
$(error ARCH is $(ARCH), but the only cross build is for arm64)
endif
endif
