# SPDX-License-Identifier: MIT
# The benchmarks and the unit test of pg_oncpu. BENCH_FLAGS passes options to a benchmark.

.PHONY: bench-pg_oncpu bench-pg_oncpu-waits bench-pg_oncpu-model bench-pg_oncpu-stuck

bench-pg_oncpu: $(BUILD)/oncpu $(PG_ONCPU_ARCHIVES)
	$(Q)$(PYTHON) -m tests.bench.pg_oncpu $(BENCH_FLAGS)

bench-pg_oncpu-waits: $(BUILD)/pgstall $(BUILD)/oncpu $(PG_ONCPU_ARCHIVES)
	$(Q)$(PYTHON) -m tests.bench.pg_oncpu_waits $(BENCH_FLAGS)

bench-pg_oncpu-model: $(BUILD)/tests/bench/pg_oncpu_costs $(PG_ONCPU_ARCHIVES)
	$(Q)$(PYTHON) -m tests.bench.pg_oncpu_model $(BENCH_FLAGS)

bench-pg_oncpu-stuck: $(BUILD)/oncpu $(PG_ONCPU_ARCHIVES)
	$(Q)$(PYTHON) -m tests.bench.pg_oncpu_stuck

bench: bench-pg_oncpu bench-pg_oncpu-waits bench-pg_oncpu-model bench-pg_oncpu-stuck

$(BUILD)/tests/bench/pg_oncpu_costs: LDLIBS += -pthread
$(BUILD)/tests/bench/pg_oncpu_costs: $(call objects,tests/bench/pg_oncpu_costs.c)
	$(link)

$(BUILD)/tests/pg_oncpu/liar: $(call objects,tests/pg_oncpu/liar.c)
	$(link)

test-programs: $(BUILD)/tests/pg_oncpu/liar

# The patcher needs no server, so its unit test links it directly.
$(BUILD)/tests/unit/patch_test: $(call objects,user/pg_oncpu/patch.c user/pg_oncpu/arch/$(ISA)/call.c)
$(BUILD)/tests/unit/patch_test: LDLIBS += $(BUILD)/libbase.a
