rule_files:
  - fieldcast-rules.yml
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - series: up{job="fieldcast", instance="a"}
        values: 0x20
      - series: fieldcast_daemon_up{instance="b"}
        values: 0x20
      - series: fieldcast_problem{code="daemon_not_running", severity="error"}
        values: 1x20
      - series: fieldcast_problem{code="battery_low", severity="warning", subject_type="station", subject="north"}
        values: 1x20
      - series: fieldcast_zone_depletion_mm{zone="orchard"}
        values: 45x1500
      - series: fieldcast_zone_refill_depletion_mm{zone="orchard"}
        values: 40x1500
      - series: fieldcast_zone_depletion_mm{zone="harvested"}
        values: 45x1500
      - series: fieldcast_zone_refill_depletion_mm{zone="harvested"}
        values: 40x1500
      - series: fieldcast_zone_paused{zone="harvested"}
        values: 1x1500
    alert_rule_test:
      - eval_time: 4m
        alertname: FieldcastDaemonDown
      - eval_time: 6m
        alertname: FieldcastDaemonDown
        exp_alerts:
          - exp_labels: { severity: critical, instance: b }
            exp_annotations: { summary: The daemon on b is not running. }
      - eval_time: 11m
        alertname: FieldcastGatewayUnreachable
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, job: fieldcast }
            exp_annotations: { summary: a has not responded for 10 minutes. }
      - eval_time: 11m
        alertname: FieldcastProblem
        exp_alerts:
          - exp_labels: { severity: warning, code: battery_low, subject_type: station, subject: north }
            exp_annotations: { summary: "station north: battery_low" }
      - eval_time: 24h1m
        alertname: FieldcastZoneBelowRefillPoint
        exp_alerts:
          - exp_labels: { severity: warning, zone: orchard }
            exp_annotations: { summary: Zone orchard has been below its refill point for a day. }
