apiVersion: fleet.example.com/v1
kind: Template
metadata:
  name: workers
  namespace: default
spec:
  components: [kernel, runtime, kubelet, network, storage, proxy]
