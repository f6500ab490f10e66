# No CSI driver runs. This has the scheduler go by the room that each agent publishes.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: holdall.internal
spec:
  attachRequired: false
  storageCapacity: true
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: holdall
provisioner: holdall.internal
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
allowVolumeExpansion: true
