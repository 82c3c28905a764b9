apiVersion: example.com/v1
kind: Listener
metadata: {name: web, namespace: default}
spec: {port: 8080}
