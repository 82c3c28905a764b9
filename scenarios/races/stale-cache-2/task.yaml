apiVersion: example.com/v1
kind: Task
metadata: {name: report, namespace: default}
spec: {host: rack-1}
