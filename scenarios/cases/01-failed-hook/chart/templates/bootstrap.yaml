apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-bootstrap
  annotations:
    helm.sh/hook: post-install
    helm.sh/hook-delete-policy: hook-succeeded{{ if .Values.fixed }},hook-failed{{ end }}
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        soakloop.dev/fail: {{ not .Values.fixed | quote }}
    spec:
      restartPolicy: Never
      containers:
        - {name: bootstrap, image: busybox}
