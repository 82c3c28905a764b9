apiVersion: example.com/v1
kind: Route
metadata: {name: green, namespace: default}
spec: {router: edge, backend: shop-green}
