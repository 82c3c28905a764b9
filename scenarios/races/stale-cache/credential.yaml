apiVersion: example.com/v1
kind: Credential
metadata: {name: billing, namespace: default}
spec: {rotation: 1}
