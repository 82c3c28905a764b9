apiVersion: fleet.example.com/v1
kind: Pool
metadata:
  name: workers
  namespace: default
  finalizers: [fleet.example.com/containers]
spec:
  replicas: 2
  image: localhost/soakloop-machine
