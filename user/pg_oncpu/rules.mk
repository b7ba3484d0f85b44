# SPDX-License-Identifier: MIT
# Runs pg_oncpu's PGXS build for the server of PG_CONFIG, where that server's headers are installed.

PG_CONFIG ?= pg_config

PG_ONCPU_ARCHIVES := $(BUILD)/libbinary.a $(BUILD)/liboncpu.a $(BUILD)/libbase.a

# Objects are kept apart for each server, since they fit no other.
PG_ONCPU_OUT = $(BUILD)/pg_oncpu/$(firstword $(shell $(PG_CONFIG) | cksum))
PG_ONCPU_FLAGS = $(if $(Q),--silent) -C $(PG_ONCPU_OUT) -f $(CURDIR)/user/pg_oncpu/Makefile \
	VPATH=$(CURDIR)/user/pg_oncpu PG_CONFIG=$(PG_ONCPU_CONFIG) \
	ARCHIVE_DIR=$(abspath $(BUILD)) BINARY_LIBS='$(BINARY_LIBS)' $(if $(CROSS_COMPILE),CC='$(CC)')
PG_ONCPU_CONFIG = $(abspath $(shell command -v $(PG_CONFIG)))
PG_ONCPU_NEEDS = $(shell $(PG_CONFIG) --includedir-server)/postgres.h $(shell $(PG_CONFIG) --pgxs)

# Why it cannot be built, or nothing.
PG_ONCPU_PROBLEM = $(strip $(if $(PG_ONCPU_CONFIG),\
	$(if $(word 2,$(wildcard $(PG_ONCPU_NEEDS))),,$(PG_ONCPU_CONFIG) has no server headers),\
	there is no $(PG_CONFIG)))
PG_ONCPU_SKIP = @echo 'pg_oncpu is left out: $(PG_ONCPU_PROBLEM).' \
	'Install postgresql-server-dev-MAJOR, or set PG_CONFIG.' >&2

define pg_oncpu_build
$(Q)mkdir -p $(PG_ONCPU_OUT)
+$(Q)$(MAKE) $(PG_ONCPU_FLAGS)
$(Q)cmp -s $(PG_ONCPU_OUT)/pg_oncpu.so $@ || \
	{ printf '  %-7s %s\n' PGXS $@ && install $(PG_ONCPU_OUT)/pg_oncpu.so $@; }
endef

$(BUILD)/pg_oncpu.so: $(PG_ONCPU_ARCHIVES) FORCE
	$(if $(PG_ONCPU_PROBLEM),$(PG_ONCPU_SKIP),$(pg_oncpu_build))

# The server looks only in its own folders, so PREFIX does not apply. DESTDIR does.
# PG_ONCPU_FOLDERS can set PGXS's pkglibdir and datadir, for a server that is only unpacked here.
install-pg_oncpu: $(BUILD)/pg_oncpu.so
	$(if $(PG_ONCPU_PROBLEM),,+$(Q)$(MAKE) $(PG_ONCPU_FLAGS) install \
		DESTDIR=$(abspath $(DESTDIR)) $(PG_ONCPU_FOLDERS))

.PHONY: install-pg_oncpu FORCE
all: $(BUILD)/pg_oncpu.so
install: install-pg_oncpu
