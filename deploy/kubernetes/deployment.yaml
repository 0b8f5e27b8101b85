apiVersion: apps/v1
kind: Deployment
metadata:
  name: plait
  labels:
    app.kubernetes.io/name: plait
spec:
  # The autoscaler owns the count of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: plait
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: plait
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # A Service named plait would set PLAIT_PORT=tcp://..., which is also the server's option.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30 # the pause below, then the server's drain
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: plait
          image: plait
          args: [serve, /models]
          ports:
            - name: http
              containerPort: 8000
          # The server sizes its threads and its memory limit by these limits.
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { cpu: "2", memory: 2Gi }
          startupProbe: # ten minutes to load and build every model
            httpGet: { path: /v2/health/ready, port: http }
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /v2/health/ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /v2/health/live, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            preStop: # requests keep coming until every node has dropped this endpoint
              exec:
                command: [sleep, "5"]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: models, mountPath: /models, readOnly: true }
            - { name: cache, mountPath: /cache }
      volumes:
        - name: models
          persistentVolumeClaim: { claimName: plait-models, readOnly: true }
        - name: cache
          emptyDir: {}
