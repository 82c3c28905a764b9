apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-preflight
  annotations:
    helm.sh/hook: pre-install
    # helm uninstall leaves hooks alone, so each one has to say when it goes.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: preflight
          image: {{ .Values.image }}
          command: [test, -r, /proc/loadavg]
