# SPDX-License-Identifier: MIT
# libpq is loaded only for --dsn, so the build needs its headers and nothing else.

LIBPQ_SEARCHED = $$(pkg-config --variable=includedir libpq 2>/dev/null) /usr/include/postgresql \
	$${PGSTALL_CACHE:-/var/cache/pgstall-dev}/debian-15/usr/include/postgresql /usr/include
LIBPQ_INCLUDE ?= $(or $(shell for folder in $(LIBPQ_SEARCHED); do \
	[ -e "$$folder/libpq-fe.h" ] && echo "$$folder" && break; done),\
	$(error libpq-fe.h is missing: install libpq-dev, or set LIBPQ_INCLUDE to its folder))

NAMES_SOURCES := $(wildcard user/pgstall/server/names/*.c)

$(call objects,$(NAMES_SOURCES)): PART_FLAGS = -idirafter $(LIBPQ_INCLUDE)
$(NAMES_SOURCES:%=$(BUILD)/lint/%.tidy): TIDY_FLAGS += -idirafter $(LIBPQ_INCLUDE)
