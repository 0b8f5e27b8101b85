apiVersion: v1
kind: Service
metadata:
  name: plait
  labels:
    app.kubernetes.io/name: plait
spec:
  selector:
    app.kubernetes.io/name: plait
  ports:
    - { name: http, port: 8000, targetPort: http, appProtocol: http }
