# SPDX-License-Identifier: MIT
# What is installed beside the programs, `make uninstall`, `make deb` and `make rpm`.

SYSTEMDDIR ?= $(PREFIX)/lib/systemd/system

DIST := user/dist
DIST_ROOT = $(DESTDIR)$(PREFIX)
DIST_UNITS := $(notdir $(basename $(wildcard $(DIST)/systemd/*.in)))
DIST_TOOLS := pgstall oncpu

# $(call install_template,SOURCE,TARGET). The units share their settings, yet each reads whole.
install_template = sed -e 's|@VERSION@|$(VERSION)|g; s|@PREFIX@|$(PREFIX)|g' \
	-e 's|@BINDIR@|$(PREFIX)/bin|g' \
	-e '/^@SANDBOX@$$/{r $(DIST)/systemd/sandbox.conf' -e 'd}' \
	-e '/^@TRACER@$$/{r $(DIST)/systemd/tracer.conf' -e 'd}' \
	$(1) | install -Dm644 /dev/stdin $(2)

.PHONY: install-units install-manuals install-monitoring install-dkms uninstall deb rpm

install: install-units install-manuals install-monitoring install-dkms
	$(Q)[ -n "$(DESTDIR)" ] || [ "$$(id -u)" != 0 ] || /sbin/ldconfig

install-units:
	$(call say,INSTALL,units)
	$(Q)set -e; $(foreach unit,$(DIST_UNITS),\
		$(call install_template,$(DIST)/systemd/$(unit).in,$(DESTDIR)$(SYSTEMDDIR)/$(unit));)
	$(Q)set -e; $(foreach tool,$(DIST_TOOLS),\
		install -Dm644 $(DIST)/systemd/$(tool).sysusers $(DIST_ROOT)/lib/sysusers.d/$(tool).conf;)
	$(Q)install -Dm644 $(DIST)/systemd/pgstall.tmpfiles $(DIST_ROOT)/lib/tmpfiles.d/pgstall.conf

install-manuals:
	$(call say,INSTALL,manuals)
	$(Q)set -e; $(foreach tool,$(DIST_TOOLS),\
		$(call install_template,$(DIST)/man/$(tool).1.in,$(DIST_ROOT)/share/man/man1/$(tool).1);)
	$(Q)install -Dm644 -t $(DIST_ROOT)/share/bash-completion/completions \
		$(addprefix $(DIST)/completion/,$(DIST_TOOLS))
	$(Q)install -Dm644 -t $(DIST_ROOT)/share/doc/pgstall README.md
	$(Q)install -Dm644 -t $(DIST_ROOT)/share/doc/pgstall/docs $(wildcard docs/*.*)

install-monitoring:
	$(call say,INSTALL,'dashboard and alert rules')
	$(Q)install -Dm644 -t $(DIST_ROOT)/share/pgstall $(wildcard $(DIST)/monitoring/*)

install-dkms:
	$(call say,INSTALL,'module source')
	$(Q)install -Dm644 -t $(DIST_ROOT)/src/oncpu-$(VERSION) Kbuild
	$(Q)install -Dm644 -t $(DIST_ROOT)/src/oncpu-$(VERSION)/kmod $(wildcard kmod/*.[ch])
	$(Q)$(call install_template,$(DIST)/dkms.conf.in,$(DIST_ROOT)/src/oncpu-$(VERSION)/dkms.conf)

# An installation into an empty folder is the list of what to remove.
uninstall:
	$(Q)rm -rf $(BUILD)/uninstall
	$(Q)$(MAKE) install DESTDIR=$(abspath $(BUILD))/uninstall >/dev/null
	$(call say,REMOVE,$(DIST_ROOT))
	$(Q)find $(BUILD)/uninstall ! -type d -printf '$(DESTDIR)/%P\0' | xargs -0 rm -f
	$(Q)rm -rf $(BUILD)/uninstall
	$(Q)for folder in share/pgstall share/doc/pgstall share/doc/oncpu src/oncpu-$(VERSION); do \
		[ ! -d $(DIST_ROOT)/$$folder ] || find $(DIST_ROOT)/$$folder -type d -empty -delete; done

# The user's choice of a server, or a cross build's. Otherwise the scripts choose one.
ASKED_PG_CONFIG = $(if $(CROSS_COMPILE)$(filter-out file,$(origin PG_CONFIG)),$(PG_CONFIG))

deb:
	$(Q)$(DIST)/make-deb $(BUILD)/deb $(VERSION) $(ASKED_PG_CONFIG)

rpm:
	$(Q)ARCH=$(ARCH) $(DIST)/make-rpm $(BUILD)/rpm $(VERSION) $(ASKED_PG_CONFIG)
