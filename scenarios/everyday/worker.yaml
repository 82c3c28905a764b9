apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
      annotations:
        example.com/edition: "1"
    spec:
      containers:
        - {name: worker, image: busybox, command: [sleep, infinity]}
