image: busybox:1.37
migration:
  enabled: false
  schema: 2
