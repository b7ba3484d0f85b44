# SPDX-License-Identifier: MIT
# Prometheus alert rules for pgstall. Rates of wait time are in backends: 2 means that two were
# waiting at any moment, on average. The rules hold for scrapes up to two minutes apart, so a range
# is at least 4m, which always has two samples.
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
          rate(pgstall_lock_wait_seconds_sum[4m]) > 1
          and rate(pgstall_lock_wait_seconds_sum[4m])
            > ignoring (kind, name) group_left 0.5 * rate(pgstall_backend_cpu_seconds_total[4m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Backends on {{ $labels.instance }} are queueing for {{ $labels.name }}
          description: Run `pgstall trace -d 10 --by query` there.

      - alert: PostgresLockHoldersLackCPU
        expr: |
          sum without (kind, name) (
            rate(pgstall_lock_holder_seconds_total{state=~"preempted|throttled"}[4m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Lock holders on {{ $labels.instance }} are being {{ $labels.state }}
          description: Allow fewer active connections, or give the server more CPUs.

      # The second branch is for an exporter that does not give the age of a wait.
      - alert: PostgresLockStuck
        expr: |
          pgstall_lock_longest_wait_seconds > 15
          or (min_over_time(pgstall_lock_waiters[4m]) > 0
            and pgstall_lock_waiters > 0
            and count_over_time(pgstall_lock_waiters[4m]) > 1
            unless changes(pgstall_lock_wait_seconds_count[4m]) > 0
            unless pgstall_lock_longest_wait_seconds)
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: A backend on {{ $labels.instance }} is stuck on {{ $labels.name }}
          description: Run `pgstall blockers` there. A stuck spinlock ends in a PANIC.

      # Programs wait for advisory locks on purpose, as to elect a leader. A signal or a
      # lock_timeout cuts a wait short, so an old blocker counts as well as an old wait.
      - alert: PostgresSessionsBlocked
        expr: |
          (max without (type, name) (
              pgstall_wait_event_longest_seconds{type="Lock", name!="advisory"}) > 30
            or pgstall_blocker_age_seconds > 60)
          and pgstall_blocked_sessions > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Sessions on {{ $labels.instance }} are blocked by a heavyweight lock
          description: Run `pgstall blockers` there, which names the session at the root.

      # One long statement on a quiet server commits nothing either, so there must be a flow.
      - alert: PostgresCommitsStalled
        expr: |
          increase(pgstall_no_commit_seconds_total[4m]) > 10
          and rate(pgstall_commits_total[15m]) > 1
        labels: {severity: warning}
        annotations:
          summary: Commits on {{ $labels.instance }} stopped for over ten seconds
          description: Run `pgstall trace -d 10` there, or `pgstall report` on a recording.

      # 17 respelled WALSync as WalSync.
      - alert: PostgresWALFlushSlow
        expr: |
          histogram_quantile(0.99,
            rate(pgstall_wait_event_seconds_bucket{type="IO", name=~"(?i)walsync"}[4m])) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: One WAL flush in a hundred on {{ $labels.instance }} takes over 250 ms
          description: Commits wait for it. Look at the storage of pg_wal, and at checkpoints.

      - alert: PostgresCheckpointsFrequent
        expr: increase(pgstall_checkpoints_total[15m]) > 15
        for: 15m
        labels: {severity: info}
        annotations:
          summary: PostgreSQL on {{ $labels.instance }} checkpoints more than once a minute
          description: If log_checkpoints gives "wal" as the cause, raise max_wal_size.

      # Only an exporter so old that it counts no gaps ever drops holders.
      - alert: PgstallWithoutHolders
        expr: pgstall_guard_level == 2 unless pgstall_gap_seconds_total
        for: 15m
        labels: {severity: info}
        annotations:
          summary: pgstall on {{ $labels.instance }} has dropped holders to save CPU time
          description: PostgresLockHoldersLackCPU cannot fire. A newer pgstall keeps them.

      - alert: PgstallLosingEvents
        expr: rate(pgstall_lost_events_total{reason!="hot_windows"}[5m]) > 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: pgstall on {{ $labels.instance }} is dropping events ({{ $labels.reason }})
          description: Its figures are too low by about that many.
