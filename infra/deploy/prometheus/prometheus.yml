global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: qjs
    # Under compose, a service's name gives the address of each of its containers, so scaling needs no change here.
    dns_sd_configs:
      - names: [console, dispatcher, notifier, qfilestep, executor-1, executor-2]
        type: A
        port: 9100
        refresh_interval: 15s
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: component
