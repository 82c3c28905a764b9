apiVersion: v1
kind: ConfigMap
metadata:
  name: proxy-settings
  namespace: shared
