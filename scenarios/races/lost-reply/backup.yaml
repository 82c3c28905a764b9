apiVersion: example.com/v1
kind: Backup
metadata:
  name: nightly
  namespace: default
  # Set here because kopf 1.45 runs no create handler if the reply to its own adding of this is lost.
  finalizers: [example.com/cleanup]
spec: {source: orders}
