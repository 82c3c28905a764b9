{{- if .Values.migration.enabled }}
# The flaw: this ConfigMap became a hook so that it exists before the Job, and unlike the Job it
# has no delete policy. Helm does not count hooks as part of the release, so nothing removes it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-migration-settings
  annotations:
    helm.sh/hook: pre-install
    helm.sh/hook-weight: "-1"
data:
  SCHEMA: {{ .Values.migration.schema | quote }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migration
  annotations:
    helm.sh/hook: pre-install
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: {{ .Values.image }}
          command: [sh, -c, 'echo "migrating to schema $SCHEMA"']
          envFrom:
            - configMapRef:
                name: {{ .Release.Name }}-migration-settings
{{- end }}
