apiVersion: example.com/v1
kind: Store
metadata: {name: orders, namespace: default}
spec: {shards: 3}
