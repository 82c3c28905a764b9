metadata:
  labels:
    example.com/gpu: present
spec:
  taints:
    - {key: example.com/agent-not-ready, effect: NoSchedule}
