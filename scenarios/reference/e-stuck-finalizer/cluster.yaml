apiVersion: fleet.example.com/v1
kind: Cluster
metadata:
  name: prod
  namespace: default
  finalizers: [fleet.example.com/cluster]
spec:
  pool: workers
