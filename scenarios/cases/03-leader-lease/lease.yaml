apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: manager-leader
spec:
  holderIdentity: manager
  leaseDurationSeconds: 15
