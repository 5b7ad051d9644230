# Scrapes `fieldcast-edge serve`. Merge this into the configuration of your Prometheus server.
rule_files:
  - fieldcast-rules.yml

scrape_configs:
  - job_name: fieldcast
    scrape_interval: 1m
    static_configs:
      - targets: ["raspberrypi.local:8080"]
    basic_auth:
      username: fieldcast
      # A copy of the gateway's dashboard-password file.
      password_file: dashboard-password
