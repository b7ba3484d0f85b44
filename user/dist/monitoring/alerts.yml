# SPDX-License-Identifier: MIT
# Prometheus alert rules for pgstall. Rates of wait time are in backends: 2 means that two were
# waiting at any moment, on average.
groups:
  - name: pgstall
    rules:
      - alert: PgstallNotAttached
        expr: pgstall_attached == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: pgstall on {{ $labels.instance }} is tracing no server
          description: PostgreSQL is down, or `pgstall doctor` says why it cannot be traced.

      - alert: PostgresLockContention
        expr: |
          rate(pgstall_lock_wait_seconds_sum[2m]) > 1
          and rate(pgstall_lock_wait_seconds_sum[2m])
            > ignoring (kind, name) group_left 0.5 * rate(pgstall_backend_cpu_seconds_total[2m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Backends on {{ $labels.instance }} are queueing for {{ $labels.name }}
          description: Run `pgstall trace -d 10 --by query` there.

      - alert: PostgresLockHoldersLackCPU
        expr: |
          sum without (kind, name) (
            rate(pgstall_lock_holder_seconds_total{state=~"preempted|throttled"}[2m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Lock holders on {{ $labels.instance }} are being {{ $labels.state }}
          description: Allow fewer active connections, or give the server more CPUs.

      - alert: PostgresLockStuck
        expr: pgstall_lock_waiters > 0 unless rate(pgstall_lock_wait_seconds_count[1m]) > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Nobody on {{ $labels.instance }} is getting {{ $labels.name }}
          description: Run `pgstall blockers` there. A stuck spinlock ends in a PANIC.

      - alert: PgstallWithoutHolders
        expr: pgstall_guard_level == 2
        for: 15m
        labels: {severity: info}
        annotations:
          summary: pgstall on {{ $labels.instance }} has dropped holders to save CPU time
          description: PostgresLockHoldersLackCPU cannot fire. A larger --max-overhead keeps them.

      - alert: PgstallLosingEvents
        expr: rate(pgstall_lost_events_total{reason!="hot_windows"}[5m]) > 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: pgstall on {{ $labels.instance }} is dropping events ({{ $labels.reason }})
          description: Its figures are too low by about that many.
