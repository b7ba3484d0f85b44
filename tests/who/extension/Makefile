# SPDX-License-Identifier: MIT

MODULES = server_locks

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
