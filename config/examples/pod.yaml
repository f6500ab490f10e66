apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: demo
spec:
  storageClassName: holdall
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: demo
spec:
  restartPolicy: Never
  securityContext:
    runAsUser: 1000
  containers:
    - name: demo
      image: busybox
      command: [sh, -c, "date >>/data/runs"]
      volumeMounts:
        - name: data
          mountPath: /data
  volumes:
    - name: data
      persistentVolumeClaim:
        claimName: demo
