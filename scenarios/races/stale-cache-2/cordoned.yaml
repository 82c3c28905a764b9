apiVersion: example.com/v1
kind: Host
metadata: {name: rack-1, namespace: default}
spec: {cordoned: true}
