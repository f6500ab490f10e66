# A lasting token of holdall's service account, for an agent that runs outside a pod.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: holdall-token
  namespace: kube-system
  annotations:
    kubernetes.io/service-account.name: holdall
