# All the rights that kubernetes:// needs, for pods that run as the service account lead-exec.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lead-exec
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lead-exec
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    # Only `lead-exec list` and `lead-exec cron` need the verb list.
    verbs: [get, create, update, watch, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lead-exec
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: lead-exec
subjects:
  - kind: ServiceAccount
    name: lead-exec
