# SPDX-License-Identifier: MIT
# The clone and the image that the tests of installation use, and the goal that runs them.

CLONE_FOLDER := $(BUILD)/tests/packages
CLONE_SOURCES = Makefile Kbuild README.md tests/packages/build-clone \
	$(shell find bpf kmod user docs debian .ci/setup -type f ! -name '*.pyc')

.PHONY: test-clone test-image test-packages

# The tests ask for this themselves, perhaps while it is already being made.
test-clone:
	$(Q)mkdir -p $(CLONE_FOLDER)
	$(Q)flock $(CLONE_FOLDER) $(MAKE) $(CLONE_FOLDER)/built

ifneq ($(filter $(CLONE_FOLDER)/built,$(MAKECMDGOALS)),)
$(CLONE_FOLDER)/built: $(CLONE_SOURCES)
	$(call say,CLONE,$(@D))
	$(Q)touch $@.new
	$(Q)tests/packages/build-clone $(@D) $(TEST_PG_CONFIG)
	$(Q)mv $@.new $@
endif

test-image: $(CLONE_FOLDER)/image.tar

ifneq ($(filter test-image,$(MAKECMDGOALS)),)
$(CLONE_FOLDER)/image.tar: $(CLONE_SOURCES) .dockerignore tests/packages/build-image
	$(call say,IMAGE,$@)
	$(Q)mkdir -p $(@D)
	$(Q)tests/packages/build-image $@
endif

test-packages:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) all test-programs guest-modules
	$(Q)$(call run_tests,packages)
