# Everything the agent may do in a cluster.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdall
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdall
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  # Patches set and remove the selected node.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, patch]
  # A claim shows its new size once its volume has grown.
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  # They tell the scheduler how large a claim each node takes.
  - apiGroups: [storage.k8s.io]
    resources: [csistoragecapacities]
    verbs: [list, watch, create, patch, delete]
  # Each agent follows the labels and the cordon of its own node.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # The events of a claim show whether a provisioner that holdall replaces has come back.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create, patch]
  # The UID of kube-system tells one cluster from another.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdall
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdall
subjects:
  - kind: ServiceAccount
    name: holdall
    namespace: kube-system
