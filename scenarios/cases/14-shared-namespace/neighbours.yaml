apiVersion: v1
kind: Namespace
metadata:
  name: shared
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: billing-settings
  namespace: shared
