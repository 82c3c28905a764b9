apiVersion: v1
kind: Namespace
metadata:
  name: everyday
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenant
spec:
  replicas: 2
  selector:
    matchLabels: {app: tenant}
  template:
    metadata:
      labels: {app: tenant}
      annotations:
        example.com/edition: "1"
    spec:
      containers:
        - {name: tenant, image: busybox, command: [sleep, infinity]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
spec:
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      containers:
        - {name: store, image: busybox, command: [sleep, infinity]}
