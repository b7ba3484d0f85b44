# SPDX-License-Identifier: MIT
# oncpu's conformance suite and benchmark.

ONCPU_BENCHES := $(BUILD)/tests/bench/oncpu_locks $(BUILD)/tests/bench/oncpu_costs

$(BUILD)/tests/bench/oncpu_locks: $(call objects,tests/bench/oncpu_rivals.c)
$(ONCPU_BENCHES): $(BUILD)/%: $(BUILD)/obj/%.o $(call objects,$(wildcard user/oncpu/lib/*.c))
	$(link)

$(BUILD)/tests/oncpu/conformance: private LDLIBS := -lcmocka
$(BUILD)/tests/oncpu/conformance: $(call objects,$(wildcard tests/oncpu/cases/*.c)) \
		$(BUILD)/liboncpu.a
	$(link)

test-programs: $(BUILD)/tests/oncpu/conformance $(ONCPU_BENCHES)

.PHONY: bench-oncpu patched-server

# Whoever names their own servers may have no apt.
test-slow: $(if $(PGSTALL_PG_CONFIGS),,patched-server)
patched-server: $(BUILD)/liboncpu.so
	$(Q)tests/oncpu/build-patched-server $<

bench: bench-oncpu
bench-oncpu: $(ONCPU_BENCHES) $(BUILD)/oncpu
	$(Q)$(PYTHON) -m tests.bench.oncpu $(BENCH_FLAGS)
