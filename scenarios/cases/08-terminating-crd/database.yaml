apiVersion: store.example.com/v1
kind: Database
metadata:
  name: orders
  finalizers: [store.example.com/backup]
