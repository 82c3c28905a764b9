apiVersion: v1
kind: ConfigMap
metadata:
  name: ledger
  namespace: default
  finalizers: [example.com/in-use]
data: {product: seats}
