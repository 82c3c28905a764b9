# Four shards, each in a pod with an embedded cluster of its own. Set the image and the scenario.
apiVersion: v1
kind: ConfigMap
metadata:
  name: soak-scenario
data:
  soak.toml: |
    name = "example"
    iterations = 20

    [cluster]
    embedded = true

    [up]
    run = "kubectl create configmap example"

    [down]
    run = "kubectl delete configmap example"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: soak-results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 5Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: soak
spec:
  completionMode: Indexed
  # Keep SHARDS below equal to this.
  completions: 4
  parallelism: 4
  # A second try that passes would hide the anomaly. The other shards go on; add
  # `maxFailedIndexes: 0` to stop them.
  backoffLimitPerIndex: 0
  template:
    spec:
      restartPolicy: Never
      # This is the time for `down` and `teardown` after SIGTERM.
      terminationGracePeriodSeconds: 600
      # The shards have no business with the cluster that runs them.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: soak
          image: soakloop:0.1.0
          # A freeze cannot outlive its pod, so an anomaly is captured and then cleaned up.
          # Kubernetes counts from 0 and soakloop from 1.
          command:
            - tini
            - --
            - bash
            - -c
            - |
              shard=$((JOB_COMPLETION_INDEX + 1))
              exec soakloop run "$SCENARIO" --on-anomaly abort --seed "$SEED" \
                --shard "$shard/$SHARDS" --out "$RESULTS/$JOB_UID/shard-$shard"
          env:
            - {name: SHARDS, value: "4"}
            - {name: SEED, value: "1"}
            - {name: SCENARIO, value: /scenario/soak.toml}
            - {name: RESULTS, value: /results}
            - name: JOB_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: scenario, mountPath: /scenario}
            - {name: results, mountPath: /results}
      volumes:
        - name: scenario
          configMap:
            name: soak-scenario
        - name: results
          persistentVolumeClaim:
            claimName: soak-results
