apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: plait
spec:
  annotations:
    prometheus.kserve.io/path: /metrics
    prometheus.kserve.io/port: "8080"
  supportedModelFormats:
    - { name: onnx, version: "1" }
    - { name: paddle, version: "2" }
    - { name: paddle, version: "3" }
  protocolVersions: [v2]
  containers:
    - name: kserve-container
      image: registry.example.com/plait:0.1.0 # where you pushed the image
      # KServe fills in the InferenceService's name, and puts its model in /mnt/models.
      args: [serve, "{{.Name}}=/mnt/models"]
      env:
        # Set here, it also outranks the PLAIT_PORT=tcp://... of any Service named plait.
        - { name: PLAIT_PORT, value: "8080" }
      ports:
        - { containerPort: 8080, protocol: TCP }
      resources:
        requests: { cpu: "2", memory: 2Gi }
        limits: { cpu: "2", memory: 2Gi }
      # The port opens before the model is built, so the default TCP probe would pass too soon.
      readinessProbe:
        httpGet: { path: /v2/health/ready, port: 8080 }
        periodSeconds: 5
        timeoutSeconds: 3
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - { name: cache, mountPath: /cache }
  volumes:
    - name: cache
      emptyDir: {}
