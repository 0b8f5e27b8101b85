# Scales on the time that requests wait. prometheus-adapter.yaml defines the metric.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: plait
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: plait }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Pods
      pods:
        metric:
          name: plait_mean_queue_seconds
        target:
          type: AverageValue
          averageValue: 20m # 20 ms
  # Waiting grows far faster than load, so a step in proportion to it would overshoot.
  behavior:
    scaleUp:
      policies:
        - { type: Percent, value: 50, periodSeconds: 60 }
    scaleDown:
      stabilizationWindowSeconds: 300
      policies:
        - { type: Pods, value: 1, periodSeconds: 120 }
