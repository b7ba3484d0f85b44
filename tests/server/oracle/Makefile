# SPDX-License-Identifier: MIT

MODULES = server_oracle
DATA = server_oracle--1.sql
EXTENSION = server_oracle
PG_CPPFLAGS = -I$(VPATH)/../../.. -I$(VPATH)/../../../user

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
