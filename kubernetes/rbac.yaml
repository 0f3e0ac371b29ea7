# A namespace for Cofferdam's pods, and the least that its account needs there.
apiVersion: v1
kind: Namespace
metadata:
  name: cofferdam
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: cofferdam, namespace: cofferdam}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: cofferdam, namespace: cofferdam}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete]}
  # Over WebSockets, an attach is a get.
  - {apiGroups: [""], resources: [pods/attach], verbs: [create, get]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], resourceNames: [cofferdam-deny-all], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cofferdam, namespace: cofferdam}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cofferdam}
subjects:
  - {kind: ServiceAccount, name: cofferdam, namespace: cofferdam}
