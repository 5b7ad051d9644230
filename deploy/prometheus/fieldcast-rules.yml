# Alert rules for fieldcast gateways. Test with: promtool test rules fieldcast-rules-test.yml
groups:
  - name: fieldcast
    rules:
      # The gateway's own alerts cannot report this: it has lost power or its network.
      - alert: FieldcastGatewayUnreachable
        expr: up{job="fieldcast"} == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has not responded for 10 minutes."

      - alert: FieldcastDaemonDown
        expr: fieldcast_daemon_up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The daemon on {{ $labels.instance }} is not running."

      # The alert takes its severity label, "error" or "warning", from the problem.
      - alert: FieldcastProblem
        expr: fieldcast_problem{code!="daemon_not_running"} == 1
        for: 10m
        annotations:
          summary: "{{ $labels.subject_type }} {{ $labels.subject }}: {{ $labels.code }}"

      - alert: FieldcastZoneBelowRefillPoint
        expr: >-
          fieldcast_zone_depletion_mm >= fieldcast_zone_refill_depletion_mm
          unless fieldcast_zone_paused == 1
        for: 24h
        labels:
          severity: warning
        annotations:
          summary: "Zone {{ $labels.zone }} has been below its refill point for a day."
