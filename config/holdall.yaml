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
- apiGroups:
  - ""
  resources:
  - persistentvolumes
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims/status
  verbs:
  - patch
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - csistoragecapacities
  verbs:
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
  - create
  - patch
- apiGroups:
  - ""
  resourceNames:
  - kube-system
  resources:
  - namespaces
  verbs:
  - get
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
---
apiVersion: v1
data:
  config.toml: |
    state_dir = "/var/lib/holdall"

    [cluster]

    [http]
    listen = "0.0.0.0:9809"
kind: ConfigMap
metadata:
  name: holdall
  namespace: kube-system
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: holdall
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: holdall
  template:
    metadata:
      annotations:
        holdall.internal/config-hash: b4d607eae0b4bdc7
      labels:
        app.kubernetes.io/name: holdall
    spec:
      containers:
      - command:
        - holdall
        - run
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        - name: HOLDALL_CONFIG
          value: /.holdall/config.toml
        - name: HOLDALL_IN_POD
          value: "true"
        image: holdall.internal/holdall:0.1.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 5
          httpGet:
            path: /healthz
            port: 9809
          periodSeconds: 60
          timeoutSeconds: 15
        name: holdall
        ports:
        - containerPort: 9809
          name: metrics
        readinessProbe:
          failureThreshold: 2
          httpGet:
            path: /readyz
            port: 9809
          periodSeconds: 30
          timeoutSeconds: 15
        resources:
          requests:
            cpu: 5m
            memory: 16Mi
        securityContext:
          privileged: true
          readOnlyRootFilesystem: true
          runAsUser: 0
        startupProbe:
          failureThreshold: 300
          httpGet:
            path: /healthz
            port: 9809
          periodSeconds: 2
          timeoutSeconds: 15
        terminationMessagePath: /termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /.holdall
          name: config
          readOnly: true
        - mountPath: /host
          mountPropagation: HostToContainer
          name: host-0
          readOnly: true
        - mountPath: /dev
          name: host-1
        - mountPath: /sys
          name: host-2
        - mountPath: /var/lib/holdall
          mountPropagation: Bidirectional
          name: host-3
      dnsPolicy: Default
      enableServiceLinks: false
      hostNetwork: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      serviceAccountName: holdall
      tolerations:
      - operator: Exists
      volumes:
      - configMap:
          name: holdall
        name: config
      - hostPath:
          path: /
          type: Directory
        name: host-0
      - hostPath:
          path: /dev
          type: Directory
        name: host-1
      - hostPath:
          path: /sys
          type: Directory
        name: host-2
      - hostPath:
          path: /var/lib/holdall
          type: DirectoryOrCreate
        name: host-3
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 51%
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: holdall.internal
spec:
  attachRequired: false
  storageCapacity: true
---
allowVolumeExpansion: true
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: holdall
provisioner: holdall.internal
reclaimPolicy: Delete
volumeBindingMode: WaitForFirstConsumer
---
allowVolumeExpansion: true
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: holdall-sized
parameters:
  enforce: always
provisioner: holdall.internal
reclaimPolicy: Delete
volumeBindingMode: WaitForFirstConsumer
