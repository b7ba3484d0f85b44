# SPDX-License-Identifier: MIT
# Executables for other distributions, linked from the same objects as the ordinary ones.
#
# Those in bundled/ have every library built in but glibc, of which they need 2.34. The one in
# static/ has glibc too.

LINK_SOURCES := user/dist/link

# $(call built_in,LIBS): those libraries, and the ones that they need, as archives.
built_in = -Wl,-Bstatic,--start-group $(filter-out -lm -ldl -pthread,$(1)) -lelf -lz \
	-Wl,--end-group,-Bdynamic

PGSTALL_PARTS = $(call objects_under,user/pgstall/cmd) $(PGSTALL_ARCHIVES) $(BUILD)/no_tls.ld
ONCPU_PARTS = $(call objects_under,user/oncpu/daemon) $(patsubst %,$(BUILD)/lib%.a,oncpu kernel base)

# Sends each function that libmicrohttpd wants of GnuTLS to no_tls().
$(BUILD)/no_tls.ld: $(LINK_SOURCES)/rules.mk
	$(Q)mkdir -p $(@D)
	$(Q)nm --quiet -u $$($(CC) -print-file-name=libmicrohttpd.a) | \
		sed -n 's/.* \(gnutls_.*\)/\1 = no_tls;/p' | sort -u | grep . >$@

$(BUILD)/bundled/pgstall: private LDLIBS = $(PGSTALL_PARTS) \
	$(call built_in,$(PGSTALL_LIBS) $(BINARY_LIBS)) -lm
$(BUILD)/bundled/pgstall: $(call objects,$(addprefix $(LINK_SOURCES)/,no_tls.c old_glibc.c)) \
		$(BUILD)/pgstall $(BUILD)/no_tls.ld
	$(link)

$(BUILD)/bundled/oncpu: private LDLIBS = $(ONCPU_PARTS) $(call built_in,-lbpf -lcap)
$(BUILD)/bundled/oncpu: $(call objects,$(LINK_SOURCES)/old_glibc.c) $(BUILD)/oncpu
	$(link)

# The linker warns of each function that could load a library. static.c sees to it that none does.
$(BUILD)/static/pgstall: $(call objects,$(addprefix $(LINK_SOURCES)/,no_tls.c static.c)) \
		$(BUILD)/pgstall $(BUILD)/no_tls.ld
	$(call say,LINK,$@)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -static-pie -o $@ \
		-Wl,--strip-debug,--wrap=login_prepare,--wrap=__libc_dlopen_mode \
		$(filter %.o,$^) $(PGSTALL_PARTS) $(call built_in,$(PGSTALL_LIBS) $(BINARY_LIBS)) \
		-Wl,-Bstatic -lm 2>$@.log || { cat $@.log >&2; exit 1; }
	$(Q)rm $@.log

.PHONY: static bundled
static: $(BUILD)/static/pgstall
bundled: $(BUILD)/bundled/pgstall $(BUILD)/bundled/oncpu
