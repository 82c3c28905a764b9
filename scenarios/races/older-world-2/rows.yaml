apiVersion: v1
kind: ConfigMap
metadata: {name: sales-volume, namespace: default}
data: {rows: "42"}
