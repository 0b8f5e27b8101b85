apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: plait
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: plait
