# SPDX-License-Identifier: MIT
# The tracer's benchmarks. BENCH_FLAGS=--help lists the options of one.

.PHONY: bench-tracer bench-probes bench-scale

bench: bench-tracer bench-probes bench-scale

$(call objects,tests/bench/tracer_turns.c): | $(BUILD)/skel/trace.skel.h
$(BUILD)/tests/tracer-turns: LDLIBS += $(PGSTALL_LIBS) $(BINARY_LIBS)
$(BUILD)/tests/tracer-turns: $(call objects,tests/bench/tracer_turns.c) $(PGSTALL_ARCHIVES)
	$(link)

test-programs: $(BUILD)/tests/tracer-turns

bench-tracer: $(BUILD)/pgstall $(BUILD)/tests/tracer-turns
	$(Q)$(PYTHON) -m tests.bench.tracer_cost $(BENCH_FLAGS)

bench-probes: $(BUILD)/pgstall
	$(Q)$(PYTHON) -m tests.bench.tracer $(BENCH_FLAGS)

bench-scale: $(BUILD)/pgstall
	$(Q)$(PYTHON) -m tests.bench.scale $(BENCH_FLAGS)
