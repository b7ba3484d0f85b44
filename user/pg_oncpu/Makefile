# SPDX-License-Identifier: MIT
# The PGXS build of pg_oncpu. The top Makefile runs it out of tree; it also works by itself.

HERE := $(abspath $(dir $(firstword $(MAKEFILE_LIST))))
TOP := $(abspath $(HERE)/../..)
PG_CONFIG ?= pg_config
ARCHIVE_DIR ?= $(TOP)/build
BINARY_LIBS ?= -lcapstone -ldw -lelf

ARCHIVES := $(patsubst %,$(ARCHIVE_DIR)/lib%.a,binary oncpu base)

include $(TOP)/user/base/arch/arch.mk

vpath %.c $(HERE)/arch/$(ISA)

MODULE_big = pg_oncpu
OBJS = $(notdir $(patsubst %.c,%.o,$(wildcard $(HERE)/*.c $(HERE)/arch/$(ISA)/*.c)))
EXTENSION = pg_oncpu
DATA = pg_oncpu--1.0.sql pg_oncpu--1.0--1.1.sql
EXTRA_CLEAN = include
PG_CPPFLAGS = -I$(TOP) -I$(TOP)/user -isystem $(includedir_server) -idirafter include
SHLIB_LINK = $(ARCHIVES) -Wl,--as-needed $(BINARY_LIBS) -Wl,--version-script=$(HERE)/exports.map

# No query calls this code, so the JIT has no use for its bitcode.
override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# The server may have been built by a compiler that is not installed, with other warnings.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
endif
override CFLAGS := $(filter-out -W%,$(CFLAGS)) -Wall -Wextra -Werror

# Link-time optimisation cannot see that the hook, which is in assembly, calls our functions.
override CFLAGS += -fno-lto

# The LWLock hooks must end in a jump, so that a waiter's stack shows its real caller.
override CFLAGS += -O2 -fno-plt

$(OBJS): $(shell find $(addprefix $(TOP)/user/,pg_oncpu binary oncpu/lib base) -name '*.h' \
	! -name xlocale.h) include/xlocale.h
$(shlib): $(ARCHIVES) $(HERE)/exports.map

# conda-forge's 18 includes this header, which glibc has dropped, and needs nothing from it.
include/xlocale.h:
	mkdir -p $(@D) && touch $@

ifeq ($(origin ARCHIVE_DIR),file)
.PHONY: archives
$(ARCHIVES): archives ;
archives:
	MAKEFLAGS= $(MAKE) -C $(TOP) $(ARCHIVES:$(TOP)/%=%)
endif
