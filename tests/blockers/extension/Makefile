# SPDX-License-Identifier: MIT
# The tests build this against each server, through Build.build_extension().

MODULES = hangs
PG_CFLAGS = -Wextra -Wno-unused-parameter

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
