apiVersion: v1
kind: ConfigMap
metadata:
  name: webhook-trust
data:
  caBundle: ""
