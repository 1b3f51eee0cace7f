global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - /etc/prometheus/rules.yml

scrape_configs:
  - job_name: lockd
    authorization:
      credentials_file: /run/secrets/monitor-token
    static_configs:
      - targets: ["n1:7400", "n2:7400", "n3:7400"]
