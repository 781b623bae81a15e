# The daemon on every node. Build the Containerfile, push it, and put its name in `image` below.
apiVersion: v1
kind: Namespace
metadata:
  name: stallplane
  labels:
    # The other levels forbid hostPID, and these capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: stallplane
  namespace: stallplane
data:
  # docs/reference/daemon.md lists the settings. After a change: kubectl -n stallplane rollout restart ds
  daemon.ini: |
    [daemon]
    # Any pod can read the metrics on the node's address. With `no`, the metrics name each job's
    # script, user, namespace and pod, so that alerts can be routed by them.
    hide_names = yes
    # The image has none of the node's groups. A group's number lets its members record on the node.
    group =
    [runs]
    max_age = 7d
    max_size = 2G
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stallplane
  namespace: stallplane
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: stallplane
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stallplane
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "19464"
    spec:
      hostPID: true
      # This also gives the daemon the node's host name, which goes into each saved run.
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      # GPU nodes are usually tainted.
      tolerations:
        - operator: Exists
          effect: NoSchedule
      containers:
        - name: stallplane
          image: localhost/stallplane:latest
          imagePullPolicy: IfNotPresent
          # In a cgroup namespace of its own, the daemon could not name other pods' cgroups.
          command: [nsenter, --cgroup=/proc/1/ns/cgroup, stallplane]
          # On a node with only IPv6, write [$(NODE_IP)]:19464.
          args: [daemon, --metrics, "$(NODE_IP):19464"]
          env:
            - name: NODE_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
          ports:
            - name: metrics
              containerPort: 19464
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 6
          # Not /healthz, which fails while the budget has the probes unloaded: a restart would
          # forget the debt, and an overloaded node would never back off.
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 6
            periodSeconds: 30
            failureThreshold: 10
          # There is no CPU limit, since the daemon could be throttled while it holds a job's memory
          # lock. The memory limit fits as many recordings as the settings allow, plus the largest
          # detailed capture.
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 4Gi}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            # docs/reference/fleet.md says what each is for.
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYS_ADMIN, SYS_PTRACE, SYSLOG, IPC_LOCK, DAC_READ_SEARCH, SETUID, SETGID, KILL]
            seccompProfile:
              type: RuntimeDefault
            # By default, AppArmor and SELinux keep a container from reading other containers'
            # processes.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - {name: settings, mountPath: /etc/stallplane, readOnly: true}
            - {name: state, mountPath: /var/lib/stallplane}
            - {name: socket, mountPath: /run/stallplane}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            # Only the names of its directories are read.
            - {name: pods, mountPath: /var/log/pods, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: stallplane}
        - name: state
          hostPath: {path: /var/lib/stallplane, type: DirectoryOrCreate}
        - name: socket
          hostPath: {path: /run/stallplane, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: pods
          hostPath: {path: /var/log/pods}
