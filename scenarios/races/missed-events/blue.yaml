apiVersion: example.com/v1
kind: Route
metadata: {name: blue, namespace: default}
spec: {router: edge, backend: shop-blue}
