# Three nodes, Prometheus and Grafana on one machine, published on loopback only.
#
#   ./init.sh && docker compose up --detach --wait
name: lockd

x-node: &node
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  environment:
    LOCKD_JOIN: n1:7401,n2:7401,n3:7401
    LOCKD_BOOTSTRAP_EXPECT: "3"
    LOCKD_CLUSTER_SECRET: ${CLUSTER_SECRET:?run ./init.sh first}
    LOCKD_TOKENS: admin:operator:${ADMIN_TOKEN:?},app:client:${APP_TOKEN:?},monitor:viewer:${MONITOR_TOKEN:?}
    LOCKD_TOKEN: ${MONITOR_TOKEN:?} # for the health check
  # No node may depend on another's health: none is healthy until all have met.
  healthcheck:
    test: [CMD, lockd, status]
    interval: 5s
    timeout: 5s
    start_period: 30s
  restart: unless-stopped
  stop_grace_period: 30s # shutdown-delay, and 20 s for a handover
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  n1:
    <<: *node
    command: [serve, --name=n1, "--advertise=n1:7401", "--url=http://127.0.0.1:7400"]
    ports: ["127.0.0.1:7400:7400"]
    volumes: ["n1:/var/lib/lockd"]
  n2:
    <<: *node
    command: [serve, --name=n2, "--advertise=n2:7401", "--url=http://127.0.0.1:7410"]
    ports: ["127.0.0.1:7410:7400"]
    volumes: ["n2:/var/lib/lockd"]
  n3:
    <<: *node
    command: [serve, --name=n3, "--advertise=n3:7401", "--url=http://127.0.0.1:7420"]
    ports: ["127.0.0.1:7420:7400"]
    volumes: ["n3:/var/lib/lockd"]

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    secrets: [monitor-token]
    restart: unless-stopped

  grafana:
    image: docker.io/grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/lockd.json
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/lockd.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/lockd.yml:ro
      - ../grafana/lockd.json:/etc/grafana/dashboards/lockd.json:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

secrets:
  monitor-token:
    environment: MONITOR_TOKEN

volumes:
  n1:
  n2:
  n3:
  prometheus:
  grafana:
