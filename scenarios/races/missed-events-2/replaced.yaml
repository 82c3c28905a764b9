apiVersion: example.com/v1
kind: Alias
metadata: {name: shop, namespace: default}
spec: {target: new.example.com}
