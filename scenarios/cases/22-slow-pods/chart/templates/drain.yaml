apiVersion: apps/v1
kind: Deployment
metadata:
  name: drain
spec:
  replicas: 2
  selector:
    matchLabels: {app: drain}
  template:
    metadata:
      labels: {app: drain}
      annotations:
        soakloop.dev/stop-delay: {{ if .Values.fixed }}0s{{ else }}5s{{ end }}
    spec:
      containers:
        - {name: drain, image: busybox, command: [sleep, infinity]}
