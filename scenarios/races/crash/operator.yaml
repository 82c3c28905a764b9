apiVersion: v1
kind: ServiceAccount
metadata: {name: listener-operator, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: listener-operator, namespace: default}
rules:
  - apiGroups: [example.com]
    resources: [listeners, listeners/status]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: listener-operator, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: listener-operator}
subjects:
  - {kind: ServiceAccount, name: listener-operator, namespace: default}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: listener-operator, namespace: default}
spec:
  selector: {matchLabels: {app: listener-operator}}
  template:
    metadata: {labels: {app: listener-operator}}
    spec:
      serviceAccountName: listener-operator
      containers:
        - name: operator
          image: reference:1
          command: [python3, listener_operator.py]
          envFrom: [{configMapRef: {name: switches}}]
