apiVersion: batch/v1
kind: CronJob
metadata:
  name: every-minute
spec:
  schedule: "* * * * *"
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: tick
              image: busybox
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: neighbour
spec:
  selector:
    matchLabels: {app: neighbour}
  template:
    metadata:
      labels: {app: neighbour}
    spec:
      containers:
        - name: main
          image: busybox
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: leader
spec:
  leaseDurationSeconds: 15
