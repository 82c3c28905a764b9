apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-agent
spec:
  selector:
    matchLabels: {{- include "web.labels" (list . "agent") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "web.labels" (list . "agent") | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name }}-agent
      terminationGracePeriodSeconds: 5
      containers:
        - name: agent
          image: {{ .Values.image }}
          command: [sh, -c, "while cat /proc/loadavg; do sleep 60; done"]
