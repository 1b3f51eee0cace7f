apiVersion: 1
providers:
  - name: lockd
    type: file
    options:
      path: /etc/grafana/dashboards
