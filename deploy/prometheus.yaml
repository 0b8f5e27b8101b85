global:
  scrape_interval: 15s

scrape_configs:
  - job_name: plait
    static_configs:
      - targets: ["plait:8000"]
