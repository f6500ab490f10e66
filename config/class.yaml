apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: holdall
provisioner: holdall.internal
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
allowVolumeExpansion: true
