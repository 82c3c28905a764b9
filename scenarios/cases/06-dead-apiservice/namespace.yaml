apiVersion: v1
kind: Namespace
metadata:
  name: virt
---
apiVersion: v1
kind: Service
metadata:
  name: virt-api
  namespace: virt
spec:
  ports:
    - port: 443
