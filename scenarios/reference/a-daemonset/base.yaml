apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: runtimes.example.com
spec:
  group: example.com
  scope: Cluster
  names: {kind: Runtime, plural: runtimes, singular: runtime}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: v1
kind: Namespace
metadata:
  name: runtime-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pre-install
  namespace: runtime-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pre-install
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pre-install
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pre-install}
subjects:
  - {kind: ServiceAccount, name: pre-install, namespace: runtime-system}
