apiVersion: example.com/v1
kind: Runtime
metadata:
  name: sample
