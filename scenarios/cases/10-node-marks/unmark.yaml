metadata:
  labels:
    example.com/gpu: null
spec:
  taints: null
