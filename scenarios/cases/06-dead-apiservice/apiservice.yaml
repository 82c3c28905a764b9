apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.virt.example.com
spec:
  group: virt.example.com
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 15
  insecureSkipTLSVerify: true
  service: {namespace: virt, name: virt-api}
