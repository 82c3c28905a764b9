apiVersion: v1
kind: Service
metadata:
  name: pod-binder
  namespace: default
spec:
  ports:
    - port: 443
