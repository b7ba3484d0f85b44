# SPDX-License-Identifier: MIT
"""The alert rules under promtool, with the same servers scraped at several intervals."""

import json

import pytest

from tests.harness import CACHE, TOP, run, scratch

PROMTOOL = CACHE / "prometheus/usr/bin/promtool"
ALERTS = TOP / "user/dist/monitoring/alerts.yml"
TROUBLE, END = 600, 2400  # seconds
LOCK = 'kind="lwlock",name="WALWrite"'
SYNC = 'type="IO",name="WalSync"'


def counter(usual, troubled=None):
    """Grows by `usual` each second, and by `troubled` once the trouble has begun."""
    troubled = usual if troubled is None else troubled
    return lambda now: usual * min(now, TROUBLE) + troubled * max(now - TROUBLE, 0)


def gauge(value):
    return lambda now: value


def age(now):
    return max(now - TROUBLE, 0.002)


# It is busy, so every scrape finds somebody waiting.
HEALTHY = {
    "pgstall_attached{}": gauge(1),
    "pgstall_guard_level{}": gauge(2),
    "pgstall_gap_seconds_total{}": counter(0),
    "pgstall_backend_cpu_seconds_total{}": counter(4),
    f"pgstall_lock_waiters{{{LOCK}}}": gauge(2),
    f"pgstall_lock_longest_wait_seconds{{{LOCK}}}": gauge(0.002),
    f"pgstall_lock_wait_seconds_count{{{LOCK}}}": counter(500),
    f"pgstall_lock_wait_seconds_sum{{{LOCK}}}": counter(0.5),
    f'pgstall_lock_holder_seconds_total{{{LOCK},state="preempted"}}': counter(0.1),
    'pgstall_wait_event_longest_seconds{type="Lock",name="relation"}': gauge(0.05),
    'pgstall_wait_event_longest_seconds{type="Lock",name="advisory"}': lambda now: now,
    'pgstall_wait_event_longest_seconds{type="Client",name="ClientRead"}': lambda now: now,
    f'pgstall_wait_event_seconds_bucket{{{SYNC},le="0.004"}}': counter(100),
    f'pgstall_wait_event_seconds_bucket{{{SYNC},le="1"}}': counter(100),
    f'pgstall_wait_event_seconds_bucket{{{SYNC},le="+Inf"}}': counter(100),
    "pgstall_blocked_sessions{}": gauge(3),
    "pgstall_blocker_age_seconds{}": gauge(0.1),
    "pgstall_commits_total{}": counter(300),
    "pgstall_no_commit_seconds_total{}": counter(0),
    "pgstall_checkpoints_total{}": lambda now: now // 300,
    'pgstall_lost_events_total{reason="wait_table"}': counter(0),
}
WITHOUT_AGES = {f"pgstall_lock_longest_wait_seconds{{{LOCK}}}": None}

# Each server's differences from the healthy one, its alert, and the seconds that this may take.
SERVERS = {
    "healthy": ({}, None, END),
    "healthy_without_ages": (WITHOUT_AGES, None, END),
    "quiet_batch": ({"pgstall_commits_total{}": counter(0),
                     "pgstall_no_commit_seconds_total{}": counter(0, 1)}, None, END),
    # Waits for other locks of its name still end.
    "stuck": ({f"pgstall_lock_longest_wait_seconds{{{LOCK}}}": age}, "PostgresLockStuck", 60),
    "stuck_without_ages": (
        WITHOUT_AGES | {f"pgstall_lock_wait_seconds_count{{{LOCK}}}": counter(500, 0)},
        "PostgresLockStuck", 300),
    "contended": ({f"pgstall_lock_wait_seconds_sum{{{LOCK}}}": counter(0.5, 10)},
                  "PostgresLockContention", 480),
    "preempted": ({f'pgstall_lock_holder_seconds_total{{{LOCK},state="preempted"}}':
                   counter(0.1, 5)}, "PostgresLockHoldersLackCPU", 480),
    "blocked": ({'pgstall_wait_event_longest_seconds{type="Lock",name="relation"}': age},
                "PostgresSessionsBlocked", 90),
    "blocked_with_timeouts": ({"pgstall_blocker_age_seconds{}": age}, "PostgresSessionsBlocked",
                              120),
    "stalled": ({"pgstall_commits_total{}": counter(300, 0),
                 "pgstall_no_commit_seconds_total{}": counter(0, 1)}, "PostgresCommitsStalled", 60),
    "slow_disk": ({f'pgstall_wait_event_seconds_bucket{{{SYNC},le="0.004"}}': counter(100, 50)},
                  "PostgresWALFlushSlow", 480),
    "checkpointing": ({"pgstall_checkpoints_total{}": counter(0.003, 0.1)},
                      "PostgresCheckpointsFrequent", 1200),
}


def case(name, seconds):
    changes, alert, delay = SERVERS[name]
    series = [{"series": selector.replace("{", f'{{instance="{name}",'),
               "values": " ".join(f"{value(now):f}" for now in range(0, END + 1, seconds))}
              for selector, value in (HEALTHY | changes).items() if value]

    def check(expression, time, firing):
        return {"expr": f"group by (alertname) ({expression})", "eval_time": f"{time}s",
                "exp_samples": [{"labels": f'{{alertname="{firing}"}}', "value": 1}] * bool(firing)}

    def ever(time):
        return f'max_over_time(ALERTS{{alertstate="firing"}}[{time}s])'

    return {"name": name, "interval": f"{seconds}s", "input_series": series, "promql_expr_test": [
        check(ever(TROUBLE), TROUBLE, None), check(ever(END), END, alert),
        check('ALERTS{alertstate="firing"}', min(TROUBLE + delay + seconds, END), alert)]}


@pytest.mark.parametrize("seconds", [pytest.param(60, marks=pytest.mark.live),
                                     *(pytest.param(seconds, marks=pytest.mark.slow)
                                       for seconds in (5, 15, 30, 120))])
def test_each_rule_fires_for_its_trouble_alone(seconds):
    if not PROMTOOL.exists():
        pytest.skip(f"no {PROMTOOL}: run `sudo make test` on Debian 12")
    cases = scratch("rules") / "cases.yml"
    cases.write_text(json.dumps({"rule_files": [str(ALERTS)], "evaluation_interval": "15s",
                                 "tests": [case(name, seconds) for name in SERVERS]}))
    result = run([PROMTOOL, "test", "rules", cases], check=False)
    assert "SUCCESS" in result.stdout, result.stdout + result.stderr
