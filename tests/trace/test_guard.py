# SPDX-License-Identifier: MIT
"""The overhead guard: the cost that it reports, what it drops, and what it takes back."""

import contextlib
import json
import re

import pytest

from tests.harness import BUILD, run, wait_until
from tests.recording.support import Recorder, report

from .breakpoints import is_hash_search_probed
from .scheduling import check_starvation, starve_on_waking, stopped
from .stage import SLEEP_NEVER, cpu_ns
from .timing import check_time, repeats_if_stolen
from .tracer import Trace, default_environment, refusal, row_for, rows_at_site, total

# Far more than tracing an idle server costs, and far less than a backend that only hits probes.
BUDGET = "10"
CALLS = 20000


def storm_until(stage, condition, sql=f"SELECT spin_on_crowd(1, {CALLS})"):
    """Returns how many spinlock waits that made."""
    rounds = []
    wait_until(lambda: rounds.append(stage.holder.query(sql)) or condition(), "the guard", period=0)
    return len(rounds) * CALLS


def levels(trace):
    return [json.loads(line)["overhead"]["level"] for line in trace.output.split("\n")[:-1]]


def rows_for(trace, lock):
    return [row for each in trace.reports for row in each["locks"]
            if row["address"] == hex(lock.address) and row["waits"]]


def test_drops_sampling_then_detail_and_recovers(stage):
    lean_lock, full_lock, spinlock = map(stage.lock, ("lwlock", "lwlock", "spinlock"))
    absent = stage.session()
    with Trace(stage, "-i", "250ms", "--max-overhead", BUDGET) as trace:
        calls = storm_until(stage, lambda: "nothing is left" in trace.errors
                            and levels(trace).count("no_detail") >= 4)
        with contextlib.ExitStack() as staying:
            # The probes work on, but a guard that is stopped cannot recover too soon.
            with stopped(trace.process.pid):
                assert "recovered" not in trace.errors
                stage.contend(lean_lock)
                staying.enter_context(stage.held(spinlock, "slumbering", absent))
                staying.enter_context(stopped(absent.pid))
            wait_until(lambda: "recovered hot sampling" in trace.errors, "recovery")
            stage.start_waiting(spinlock, spins_per_delay=SLEEP_NEVER)
        stage.seen()
        stage.contend(full_lock)

    assert re.findall(r"overhead ~[\d.]+% is (\w+) --max-overhead 10%: (\w+ \w+)",
                      trace.errors)[:5] == [
        ("over", "dropped hot"), ("over", "dropped detail"), ("over", "nothing is"),
        ("within", "recovered detail"), ("within", "recovered hot")]
    assert sum(total(rows_at_site(each, "spin_on_crowd"), "waits")
               for each in trace.reports) == calls

    for lock in (lean_lock, full_lock):
        [row] = rows_for(trace, lock)
        assert row["unexamined_ns"] == 0 and row["holders"][0]["pid"] == stage.holder.pid
    [row] = rows_for(trace, spinlock)
    assert (absent.pid, "stopped") in {(h["pid"], h["state"]) for h in row["holders"]}

    lean = [each for each in trace.reports
            if each["overhead"]["faults_off_ns"] >= 0.9999e9 * each["seconds"]][2:]
    assert lean, trace.errors
    for each in lean:
        # A window that was open at the drop runs to its end.
        assert not each["hot_windows"] and not each["overhead"]["cost_ns"]["hot_probes"], each
        assert sum("overhead guard" in lack["reason"] for lack in each["unavailable"]) == 2


def test_exact_is_guarded_only_on_request(stage):
    look_up = "SELECT look_up('local', 20000)"
    with Trace(stage, "--hot", "exact", "-i", "100ms") as trace:
        storm_until(stage, lambda: len(levels(trace)) > 4, look_up)
    assert set(levels(trace)) == {"full"} and trace.reports[1]["overhead"]["budget"] is None
    assert max(each["overhead"]["share"] for each in trace.reports) > 0.02

    with Trace(stage, "--hot", "exact", "--max-overhead", BUDGET, "--verbose",
               format="text") as trace:
        storm_until(stage, lambda: not is_hash_search_probed(stage), look_up)
        wait_until(lambda: is_hash_search_probed(stage), "the probes to come back")
    assert re.search("dropped the hot probes.*recovered the hot probes", trace.errors, re.S)
    assert re.search(r" >\S+ +local ", trace.output)
    text = " ".join(trace.output.split())
    assert "counts are lower bounds" in text and "(hot_windows)" in text


def test_a_recording_keeps_the_cost_and_the_gaps(stage):
    lock = stage.lock("lwlock")
    with Recorder(stage, "--hot", "off", "--max-overhead", BUDGET) as recorder:
        stage.contend(lock, 0.05)
        # The waiter's next wait has this one counted.
        stage.contend(stage.lock("lwlock"))
        storm_until(stage, lambda: '"no_detail"' in recorder.path.read_text())
        with stopped(recorder.process.pid):
            stage.contend(lock, 0.05)
    whole = report(recorder.path)
    overhead = whole["overhead"]
    assert overhead["budget"] == 0.1 and overhead["faults_off_ns"]
    assert not overhead["hot_off_ns"] and not overhead["detail_off_ns"]
    assert overhead["share"] == pytest.approx(
        sum(overhead["cost_ns"].values()) / overhead["base_ns"], abs=1e-6)
    assert row_for(whole, lock)["unexamined_ns"] == 0
    text = " ".join(run([BUILD / "pgstall", "report", "--verbose",
                         recorder.path]).stdout.split())
    assert re.search(r"page faults with a spinlock held\W+the overhead guard dropped", text)
    assert "(budget 10%)" in text


@repeats_if_stolen
def test_without_detail_a_woken_waiter_that_lacks_a_cpu_still_shows(stage):
    lock = stage.lock("lwlock")
    with Trace(stage, "--hot", "off", "--max-overhead", "0.001") as trace:
        wait_until(lambda: "dropped detail" in trace.errors, "the guard")
        seen, starved_ns = starve_on_waking(stage, lock)
    row = row_for(trace.report, lock)
    check_starvation(row["runqueue_ns"], seen, starved_ns)


@repeats_if_stolen
def test_the_reported_cost_is_what_the_backend_paid(stage):
    def cpu_of_calls():
        before = cpu_ns(stage.holder.pid)
        stage.holder.query(f"SELECT spin_on_crowd(1, {2 * CALLS})")
        return cpu_ns(stage.holder.pid) - before

    untraced = cpu_of_calls()
    with Trace(stage, "--hot", "off", "--max-overhead", "off") as trace:
        paid = cpu_of_calls() - untraced
    reported = trace.report["overhead"]["cost_ns"]["wait_probes"]
    check_time(reported, 0.6 * paid, 2 * paid, trace.report["overhead"])


@pytest.mark.parametrize("variable, arguments, budget", [
    (None, [], 0.02), ("5", [], 0.05), ("5", ["--max-overhead", "0.5%"], 0.005)])
def test_where_the_budget_comes_from(stage, variable, arguments, budget):
    env = default_environment() | ({"PGSTALL_MAX_OVERHEAD": variable} if variable else {})
    with Trace(stage, "--hot", "off", *arguments, env=env) as trace:
        pass
    assert trace.report["overhead"]["budget"] == budget


@pytest.mark.parametrize("value", ["0", "-1", "101", "nan", "", "2x", "2,5", "%"])
def test_a_bad_budget_is_refused(value):
    assert "such as 5" in refusal("trace", "--max-overhead", value)
    if value:
        assert "PGSTALL_MAX_OVERHEAD" in refusal(
            "trace", env=default_environment() | {"PGSTALL_MAX_OVERHEAD": value})
