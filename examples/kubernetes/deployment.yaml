# Two replicas, of which one runs the worker. Apply role.yaml first.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app: worker
  template:
    metadata:
      labels:
        app: worker
    spec:
      serviceAccountName: lead-exec
      # Above the time that the worker needs to drain. Renewals go on meanwhile.
      terminationGracePeriodSeconds: 60
      containers:
        - name: worker
          # Built from ../Dockerfile.
          image: worker:1
          command: [lead-exec, --rejoin, --state-file, /run/lead-exec/state.json, --, /usr/local/bin/worker]
          env:
            - name: LEAD_EXEC_ENDPOINT
              value: kubernetes://
            - name: LEAD_EXEC_ROOM
              value: worker
            - name: LEAD_EXEC_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          # No --leader here: a standby must be Ready, or a rolling update never ends.
          readinessProbe:
            exec:
              command: [lead-exec, check, /run/lead-exec/state.json]
          # The check never asks the store, so an outage restarts no pod.
          livenessProbe:
            exec:
              command: [lead-exec, check, /run/lead-exec/state.json]
          volumeMounts:
            - name: state
              mountPath: /run/lead-exec
      volumes:
        - name: state
          emptyDir: {}
