apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
      annotations:
        example.com/edition: {{ .Values.edition | quote }}
    spec:
      containers:
        - {name: shop, image: busybox, command: [sleep, infinity]}
