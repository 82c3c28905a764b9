apiVersion: example.com/v1
kind: Reservation
metadata: {name: training, namespace: default}
spec: {seats: 2}
