apiVersion: v1
kind: ServiceAccount
metadata:
  name: network-node
  finalizers: [example.com/cni-protector]
