# SPDX-License-Identifier: MIT
# The benchmarks and the unit test of pg_oncpu. BENCH_FLAGS passes options to the first benchmark.

.PHONY: bench-pg_oncpu bench-pg_oncpu-stuck

bench-pg_oncpu: $(BUILD)/pgstall $(BUILD)/oncpu $(PG_ONCPU_ARCHIVES)
	$(Q)$(PYTHON) -m tests.bench.pg_oncpu $(BENCH_FLAGS)

bench-pg_oncpu-stuck: $(BUILD)/oncpu $(PG_ONCPU_ARCHIVES)
	$(Q)$(PYTHON) -m tests.bench.pg_oncpu_stuck

bench: bench-pg_oncpu bench-pg_oncpu-stuck

# The patcher needs no server, so its unit test links it directly.
$(BUILD)/tests/unit/patch_test: $(call objects,user/pg_oncpu/patch.c user/pg_oncpu/arch/$(ISA)/call.c)
$(BUILD)/tests/unit/patch_test: LDLIBS += $(BUILD)/libbase.a
