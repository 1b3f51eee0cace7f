# Alerts on lockd. Scrape each cluster as a job of its own, with lockd in its name.
groups:
  - name: lockd
    rules:
      # A pod without an address is no target, and has no `up`. So a cluster counts
      # for a day after its last target, and one at least must exist.
      - alert: LockdUnavailable
        expr: |
          max by (namespace, job) (lockd_ready or 0 * max_over_time(up{job=~".*lockd.*"}[1d])) == 0
            or (0 * absent_over_time(up{job=~".*lockd.*"}[1d]) unless on () lockd_ready)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node of {{ or $labels.job "lockd" }} can grant a lock.
          description: Run `lockd status`. A majority of the voters must be up, with addresses, and able to reach each other.

      - alert: LockdInGrace
        expr: max by (namespace, job) (lockd_grace_seconds) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} lost sessions, and grants nothing for another {{ $value | humanizeDuration }}."
          description: Once every client that held a lock has stopped, `lockd cluster end-grace` ends the wait.

      - alert: LockdNoDetector
        expr: max by (namespace, job) (lockd_detector) == 0 and max by (namespace, job) (lockd_ready) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} grants locks but has no leader, so no deadlock is broken."
          description: Each node's log says why none is elected. Look for stalled or full disks.

      - alert: LockdNodeDown
        expr: (lockd_ready or 0 * up{job=~".*lockd.*"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down or cannot grant."
          description: Its `/readyz` and its log say why, such as a stalled or full disk. If it is gone for good, replace it.

      - alert: LockdNoSpareVoter
        expr: |
          max by (namespace, job) (lockd_nodes{state="active"})
            <= floor(max by (namespace, job) (lockd_voters > 2) / 2) + 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One more failure stops {{ $labels.job }}.
          description: Bring the missing nodes back, or take them out with `lockd cluster remove`.

      - alert: LockdViewFlapping
        expr: max by (namespace, job) (increase(lockd_view_changes_total[15m])) > 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps changing its view, and each change pauses grants."
          description: "`lockd status` gives the last reason. Look for packet loss, or a node short of CPU."

      # Only one node counts a victim, so these go by the replicated history.
      - alert: LockdDeadlocks
        expr: time() - max by (namespace, job) (lockd_last_deadlock_timestamp_seconds) < 600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} had a deadlock in the last ten minutes."
          description: "`lockd deadlocks` gives its cause and its cure."

      # Only the detector counts what is stuck. The range spans a change of detector.
      - alert: LockdUnbrokenDeadlocks
        expr: max by (namespace, job) (max_over_time(lockd_stuck{kind="deadlock"}[2m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has a deadlock in which it can end no wait."
          description: "`lockd stuck` shows the cycle. It lasts until someone ends one of its waits."

      - alert: LockdSuspectedDeadlocks
        expr: max by (namespace, job) (max_over_time(lockd_stuck{kind="suspected"}[2m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Sessions of {{ $labels.job }} seem to be deadlocked, and nobody has been aborted.
          description: "`lockd stuck` shows the cycle while it lasts, and the line to add to the program."

      - alert: LockdInversions
        expr: max by (namespace, job) (lockd_inversions) > 0
        labels: {severity: warning}
        annotations:
          summary: Clients of {{ $labels.job }} take keys in opposite orders, and could deadlock.
          description: "`lockd inversions` gives the line to change. Once it is mended, `lockd inversions dismiss` ends this."

      - alert: LockdStuckHolders
        expr: max by (namespace, job) (max_over_time(lockd_stuck{kind="holder"}[2m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A session of {{ $labels.job }} has kept others waiting for long.
          description: "`lockd stuck` names it. `lockd abort` ends it."

      - alert: LockdLeasesExpiring
        expr: sum by (namespace, job) (rate(lockd_expiries_total[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Clients of {{ $labels.job }} keep losing their sessions.
          description: They crash, stall for longer than their ttl, or do not close their sessions.

      - alert: LockdAlertsFailing
        expr: |
          sum by (namespace, job, receiver) (increase(lockd_alert_failures_total[15m])) > 0
            and max by (namespace, job, receiver) (lockd_alert_backlog) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.receiver }} does not accept alerts from {{ $labels.job }}."
          description: The detector's log gives the cause.

      - alert: LockdAlertsDropped
        expr: sum by (namespace, job, receiver) (increase(lockd_alerts_dropped_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.receiver }} will never get some alerts from {{ $labels.job }}."
          description: It refuses certain events, or fell further behind than the history reaches.

      - alert: LockdShortOfFiles
        expr: (process_open_fds / process_max_fds > 0.8) and lockd_ready
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors."
          description: Raise the limit, or have clients share connections.
