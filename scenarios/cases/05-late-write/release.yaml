apiVersion: v1
kind: ConfigMap
metadata:
  name: policy-release
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: policy-cache
