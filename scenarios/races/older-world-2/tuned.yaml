apiVersion: example.com/v1
kind: Database
metadata: {name: sales, namespace: default}
spec: {connections: 50}
