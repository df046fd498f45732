# Two replicas, of which one fires the crontab. Apply role.yaml first.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-cron
data:
  crontab: |
    CRON_TZ=Europe/Berlin
    */5 * * * * cd /srv/app && ./manage.py clearsessions
    # lead-exec: --room report --timeout 30m --retries 2
    30 9 * * 1-5 send-report
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-cron
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app: shop-cron
  template:
    metadata:
      labels:
        app: shop-cron
    spec:
      serviceAccountName: lead-exec
      # Above the longest job. An old pod hands over the firing at once, and then lets its jobs end.
      terminationGracePeriodSeconds: 1900
      containers:
        - name: cron
          # Built from ../cron/Dockerfile.
          image: shop-cron:1
          command: [lead-exec, cron, --log-format, json, --state-file, /dev/shm/lead-exec.json, /etc/shop/crontab]
          env:
            - name: LEAD_EXEC_ENDPOINT
              value: kubernetes://
            - name: LEAD_EXEC_ROOM
              value: shop
          securityContext:
            readOnlyRootFilesystem: true
            runAsNonRoot: true
          # No --leader here: a standby must be Ready, or a rolling update never ends.
          readinessProbe:
            exec:
              command: [lead-exec, check, /dev/shm/lead-exec.json]
          livenessProbe:
            exec:
              command: [lead-exec, check, /dev/shm/lead-exec.json]
          volumeMounts:
            # The whole folder, as a subPath would never show an edit.
            - name: crontab
              mountPath: /etc/shop
      volumes:
        - name: crontab
          configMap:
            name: shop-cron
