# Plait and Prometheus, on this machine's loopback:
#   MODELS=$PWD/exports docker compose -f deploy/compose.yaml up
name: plait

services:
  plait:
    build:
      context: ..
      target: cpu
    command: [serve, /models]
    ports: ["127.0.0.1:8000:8000"]
    volumes:
      - ${MODELS:-../models}:/models:ro
      - cache:/cache
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s # longer than the server drains
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - metrics:/prometheus
    restart: unless-stopped

volumes:
  cache:
  metrics:
