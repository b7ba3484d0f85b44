# SPDX-License-Identifier: MIT
# The tests build this against each server, through Build.build_extension().

MODULE_big = known_waits
OBJS = shared.o hold.o wait.o bulk.o odd_counts.o timed.o
PG_CFLAGS = -Wextra -Wno-unused-parameter

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# The tests count on the shapes of optimised code here, however the server was compiled.
override CFLAGS += -O2 -fno-lto
