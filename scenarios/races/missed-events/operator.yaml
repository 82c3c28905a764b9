apiVersion: v1
kind: ServiceAccount
metadata: {name: router-operator, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: router-operator, namespace: default}
rules:
  - apiGroups: [example.com]
    resources: [routers, routers/status, routes, routes/status]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: router-operator, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: router-operator}
subjects:
  - {kind: ServiceAccount, name: router-operator, namespace: default}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: router-operator, namespace: default}
spec:
  selector: {matchLabels: {app: router-operator}}
  template:
    metadata: {labels: {app: router-operator}}
    spec:
      serviceAccountName: router-operator
      containers:
        - name: operator
          image: reference:1
          command: [python3, router_operator.py]
          envFrom: [{configMapRef: {name: switches}}]
