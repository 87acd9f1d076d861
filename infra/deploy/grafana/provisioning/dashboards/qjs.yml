apiVersion: 1
providers:
  - name: qjs
    type: file
    options: {path: /etc/grafana/dashboards}
