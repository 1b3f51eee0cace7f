# promtool test rules rules_test.yml
rule_files: [rules.yml]
tests:
  - name: a sound cluster, through one rolling restart, raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="lockd",instance="n1"}', values: 1x9 0 1x20}
      - {series: 'lockd_ready{job="lockd",instance="n1"}', values: 1x9 stale 1x20}
      - {series: 'up{job="lockd",instance="n2"}', values: 1x30}
      - {series: 'lockd_ready{job="lockd",instance="n2"}', values: 1x30}
      - {series: 'lockd_voters{job="lockd",instance="n2"}', values: 3x30}
      - {series: 'lockd_nodes{job="lockd",instance="n2",state="active"}', values: 3x9 2 3x20}
      - {series: 'lockd_view_changes_total{job="lockd",instance="n2"}', values: 1x9 7x20}
      - {series: 'lockd_grace_seconds{job="lockd",instance="n2"}', values: 0x30}
      - {series: 'lockd_last_deadlock_timestamp_seconds{job="lockd",instance="n2"}', values: 0x30}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples: []

  - name: a lone node has no spare by design
    interval: 1m
    input_series:
      - {series: 'up{job="lockd",instance="n1"}', values: 1x20}
      - {series: 'lockd_ready{job="lockd",instance="n1"}', values: 1x20}
      - {series: 'lockd_voters{job="lockd",instance="n1"}', values: 1x20}
      - {series: 'lockd_nodes{job="lockd",instance="n1",state="active"}', values: 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []

  - name: one node of three is down
    interval: 1m
    input_series:
      - {series: 'up{job="lockd",instance="n1"}', values: 0x20}
      - {series: 'up{job="lockd",instance="n2"}', values: 1x20}
      - {series: 'lockd_ready{job="lockd",instance="n2"}', values: 1x20}
      - {series: 'lockd_voters{job="lockd",instance="n2"}', values: 3x20}
      - {series: 'lockd_nodes{job="lockd",instance="n2",state="active"}', values: 2x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="LockdNodeDown"}', value: 1}
          - {labels: '{alertname="LockdNoSpareVoter"}', value: 1}

  - name: the nodes grant, but none leads
    interval: 1m
    input_series:
      - {series: 'lockd_ready{job="lockd",instance="n1"}', values: 1x5}
      - {series: 'lockd_detector{job="lockd",instance="n1"}', values: 1 0x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="LockdNoDetector"}', value: 1}

  - name: every node is down
    interval: 1m
    input_series:
      - {series: 'up{job="lockd",instance="n1"}', values: 0x5}
      - {series: 'up{job="lockd",instance="n2"}', values: 0x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="LockdUnavailable"}', value: 1}

  - name: no pod of one cluster has an address, so its targets are gone
    interval: 1m
    input_series:
      - {series: 'up{job="lockd",instance="n1"}', values: 1x5 stale}
      - {series: 'lockd_ready{job="lockd",instance="n1"}', values: 1x5 stale}
      - {series: 'up{job="other-lockd",instance="n2"}', values: 1x120}
      - {series: 'lockd_ready{job="other-lockd",instance="n2"}', values: 1x120}
    promql_expr_test:
      - expr: &unavailable count by (job) (ALERTS{alertname="LockdUnavailable",alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{job="lockd"}', value: 1}
      - expr: *unavailable
        eval_time: 120m
        exp_samples:
          - {labels: '{job="lockd"}', value: 1}

  - name: no pod has ever had an address
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="LockdUnavailable"}', value: 1}

  - name: sessions were lost
    interval: 1m
    input_series:
      - {series: 'up{job="lockd",instance="n1"}', values: 1x5}
      - {series: 'lockd_ready{job="lockd",instance="n1"}', values: 0x5}
      - {series: 'lockd_grace_seconds{job="lockd",instance="n1"}', values: 600-60x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="LockdInGrace"}', value: 1}
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="LockdInGrace"}', value: 1}
          - {labels: '{alertname="LockdUnavailable"}', value: 1}

  - name: a deadlock fires for ten minutes, and a stuck holder while it is stuck, whoever is the detector
    interval: 1m
    input_series:
      - {series: 'up{job="lockd",instance="n1"}', values: 1x70}
      - {series: 'lockd_ready{job="lockd",instance="n1"}', values: 1x70}
      - {series: 'lockd_last_deadlock_timestamp_seconds{job="lockd",instance="n1"}', values: 0x19 1200x20}
      - {series: 'lockd_stuck{job="lockd",instance="n1",kind="holder"}', values: 0x24 1x14 0x30}
      - {series: 'lockd_stuck{job="lockd",instance="n2",kind="holder"}', values: 0x40 1x19 0x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 21m
        exp_samples:
          - {labels: '{alertname="LockdDeadlocks"}', value: 1}
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="LockdStuckHolders"}', value: 1}
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="LockdStuckHolders"}', value: 1}
      - expr: *firing
        eval_time: 63m
        exp_samples: []

  - name: an inversion fires until it is dismissed
    interval: 1m
    input_series:
      - {series: 'up{job="lockd",instance="n1"}', values: 1x40}
      - {series: 'lockd_ready{job="lockd",instance="n1"}', values: 1x40}
      - {series: 'lockd_inversions{job="lockd",instance="n1"}', values: 0x4 1x30 0x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="LockdInversions"}', value: 1}
      - expr: *firing
        eval_time: 39m
        exp_samples: []

  - name: so do cycles that lockd does not break
    interval: 1m
    input_series:
      - {series: 'up{job="lockd",instance="n1"}', values: 1x30}
      - {series: 'lockd_ready{job="lockd",instance="n1"}', values: 1x30}
      - {series: 'lockd_stuck{job="lockd",instance="n1",kind="suspected"}', values: 1x30}
      - {series: 'lockd_stuck{job="lockd",instance="n1",kind="deadlock"}', values: 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="LockdSuspectedDeadlocks"}', value: 1}
          - {labels: '{alertname="LockdUnbrokenDeadlocks"}', value: 1}

  - name: views flap, leases expire and files run short
    interval: 1m
    input_series:
      - {series: 'lockd_view_changes_total{job="lockd",instance="n1"}', values: 0+5x20}
      - {series: 'lockd_expiries_total{job="lockd",instance="n1"}', values: 0+60x20}
      - {series: 'lockd_ready{job="lockd",instance="n1"}', values: 1x20}
      - {series: 'process_open_fds{job="lockd",instance="n1"}', values: 900x20}
      - {series: 'process_max_fds{job="lockd",instance="n1"}', values: 1000x20}
      - {series: 'process_open_fds{job="other"}', values: 900x20}
      - {series: 'process_max_fds{job="other"}', values: 1000x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="LockdViewFlapping"}', value: 1}
          - {labels: '{alertname="LockdLeasesExpiring"}', value: 1}
          - {labels: '{alertname="LockdShortOfFiles"}', value: 1}

  - name: a receiver fails, loses an event and recovers
    interval: 1m
    input_series:
      - {series: 'up{job="lockd",instance="n1"}', values: 1x20}
      - {series: 'lockd_ready{job="lockd",instance="n1"}', values: 1x20}
      - {series: 'lockd_alert_failures_total{job="lockd",instance="n1",receiver="webhook-1"}', values: 0+2x10 20x9}
      - {series: 'lockd_alert_backlog{job="lockd",instance="n1",receiver="webhook-1"}', values: 5x10 0x9}
      - {series: 'lockd_alerts_dropped_total{job="lockd",instance="n1",receiver="webhook-1"}', values: 0x10 1x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="LockdAlertsFailing"}', value: 1}
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="LockdAlertsDropped"}', value: 1}
