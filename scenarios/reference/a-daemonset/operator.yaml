apiVersion: v1
kind: ServiceAccount
metadata: {name: runtime-operator, namespace: runtime-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: runtime-operator}
rules:
  - apiGroups: ["", apps, example.com]
    resources: [nodes, daemonsets, runtimes, runtimes/status]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: runtime-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: runtime-operator}
subjects:
  - {kind: ServiceAccount, name: runtime-operator, namespace: runtime-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: runtime-operator, namespace: runtime-system}
spec:
  selector: {matchLabels: {app: runtime-operator}}
  template:
    metadata: {labels: {app: runtime-operator}}
    spec:
      serviceAccountName: runtime-operator
      containers:
        - name: operator
          image: reference:1
          command: [python3, runtime_operator.py]
          envFrom: [{configMapRef: {name: switches}}]
