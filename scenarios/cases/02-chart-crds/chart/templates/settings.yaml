apiVersion: v1
kind: ConfigMap
metadata:
  name: issuer-settings
