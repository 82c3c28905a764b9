apiVersion: example.com/v1
kind: Router
metadata: {name: edge, namespace: default}
