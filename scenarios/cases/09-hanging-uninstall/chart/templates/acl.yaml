apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-acl-init
  annotations:
    helm.sh/hook: post-install
    helm.sh/hook-delete-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        soakloop.dev/fail: {{ not .Values.fixed | quote }}
    spec:
      restartPolicy: Never
      containers:
        - {name: acl-init, image: busybox}
---
# This later hook stands for the token that the Job makes when it succeeds.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-token
  annotations:
    helm.sh/hook: post-install
    helm.sh/hook-weight: "1"
