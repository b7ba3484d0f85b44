# SPDX-License-Identifier: MIT
# `make lint`: every linter over every source file. A stamp spares clang-tidy unchanged files.

LINT_FILES := $(sort $(shell find bpf kmod user tests .ci -type f ! -name '*.mod.c' ! -name '*.pyc'))
LINT_C := $(filter %.c,$(LINT_FILES))
LINT_HEADERS := $(filter %.h,$(LINT_FILES))
LINT_PYTHON := $(filter %.py,$(LINT_FILES))
LINT_SCRIPTS := $(wildcard user/pgstall/report/html/*.js)
LINT_TYPED := $(foreach file,$(LINT_PYTHON),$(if $(filter test_%,$(notdir $(file))),,$(file)))
LINT_SHELL = $(shell grep -lE '^\#!.*\b(ba)?sh\b' $(LINT_FILES))

tidy_stamps = $(patsubst %,$(BUILD)/lint/%.tidy,$(1))

# Modules need the kernel's headers and flags, with which sparse checks oncpu's.
TIDY_STAMPS := $(call tidy_stamps,$(filter-out kmod/% tests/guest/wake_self/%,$(LINT_C)))
LINT_SKELETONS := $(patsubst %.bpf.c,$(BUILD)/skel/%.skel.h,$(notdir $(wildcard bpf/*/*.bpf.c)))
LINT_PGXS := $(filter $(addsuffix %,$(dir $(filter %/Makefile,$(LINT_FILES)))) user/pg_oncpu/%,\
	$(LINT_C))

TIDY_BASE = $(BASE_FLAGS)
$(call tidy_stamps,$(filter bpf/%,$(LINT_C))): TIDY_BASE = $(BPF_FLAGS)
$(call tidy_stamps,$(LINT_PGXS)): TIDY_BASE += \
	$(addprefix -isystem ,$(shell $(TEST_PG_CONFIG) --includedir-server --includedir))

$(TIDY_STAMPS): $(BUILD)/lint/%.tidy: % $(LINT_HEADERS) $(LINT_SKELETONS) .clang-tidy
	$(call say,TIDY,$<)
	$(Q)mkdir -p $(@D)
	$(Q)clang-tidy --quiet --header-filter='.*' $< -- $(TIDY_BASE) $(TIDY_FLAGS) \
		-fno-caret-diagnostics
	$(Q)touch $@

.PHONY: lint-format lint-layers lint-tidy lint-shell lint-flake8 lint-mypy lint-eslint

lint:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) --keep-going --output-sync \
		lint-format lint-layers lint-shell lint-flake8 lint-mypy lint-eslint lint-sparse \
		lint-tidy

lint-tidy: $(TIDY_STAMPS)

lint-format:
	$(call say,FORMAT,'C sources')
	$(Q)clang-format --dry-run --Werror $(LINT_C) $(LINT_HEADERS)

lint-layers:
	$(call say,CHECK,includes)
	$(Q)$(PYTHON) -m tests.layers.check

lint-shell:
	$(call say,CHECK,'shell scripts')
	$(Q)shellcheck --external-sources $(LINT_SHELL)

# Only Debian's own node looks in these folders by itself, and Debian's eslint needs them.
lint-eslint:
	$(call say,ESLINT,'JavaScript')
	$(Q)NODE_PATH=/usr/share/nodejs:/usr/lib/nodejs eslint --format unix --max-warnings 0 \
		$(LINT_SCRIPTS)

lint-flake8:
	$(call say,FLAKE8,'Python')
	$(Q)$(PYTHON) -m flake8 $(LINT_PYTHON)

lint-mypy:
	$(call say,MYPY,'Python')
	$(Q)$(PYTHON) -m mypy --cache-dir $(BUILD)/lint/mypy --no-error-summary $(LINT_TYPED)
