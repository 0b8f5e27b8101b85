# Values for the prometheus-adapter Helm chart: the metric that autoscaler.yaml scales on.
rules:
  custom:
    - seriesQuery: plait_queue_seconds_sum{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: { resource: namespace }
          pod: { resource: pod }
      name:
        as: plait_mean_queue_seconds
      # The floor under the divisor makes an idle pod report 0 and not NaN.
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(plait_queue_seconds_sum{<<.LabelMatchers>>}[2m]))
        / clamp_min(
        sum by (<<.GroupBy>>) (rate(plait_queue_seconds_count{<<.LabelMatchers>>}[2m])), 0.001)
