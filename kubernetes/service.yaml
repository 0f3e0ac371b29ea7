# Replicas of `cofferdam serve --listen`, behind a Service. They run commands in the namespace of rbac.yaml, and need the
# Secrets cofferdam-keys and cofferdam-tls. docs/reference/kubernetes.md has the steps.
#
# The replicas have a namespace of their own, because whoever may create a pod in a namespace can read its Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: cofferdam-service
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: cofferdam, namespace: cofferdam-service}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cofferdam-service, namespace: cofferdam}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cofferdam}
subjects:
  - {kind: ServiceAccount, name: cofferdam, namespace: cofferdam-service}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cofferdam, namespace: cofferdam-service}
spec:
  # The autoscaler sets the number of replicas, which is at least 2. A number here would undo its work at each apply.
  selector:
    matchLabels: {app.kubernetes.io/name: cofferdam}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cofferdam}
    spec:
      serviceAccountName: cofferdam
      enableServiceLinks: false
      # This covers --drain-delay, --drain-timeout and the removal of the replica's pods.
      terminationGracePeriodSeconds: 190
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: cofferdam}
      containers:
        - name: service
          image: registry.example/cofferdam-service:1
          args:
            - serve
            - --listen=0.0.0.0:8443
            - --keys=/etc/cofferdam/keys/keys.json
            - --tls-cert=/etc/cofferdam/tls/tls.crt
            - --tls-key=/etc/cofferdam/tls/tls.key
            - --peers=cofferdam-peers:8443
            - --advertise=$(POD_IP):8443
            - --drain-delay=10s
            - --drain-timeout=2m
            - --engine=kubernetes
            - --namespace=cofferdam
            - --probe-timeout=30s
            - --image=registry.example/cofferdam-sandbox:1
            - --guest-repository=registry.example/cofferdam-guest
            # These are what one replica may use of the cluster. Their defaults would follow the replica's own node.
            - --jobs=64
            - --max-memory=32g
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: https, containerPort: 8443}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 1
            timeoutSeconds: 10
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 5
          # A restart loses the replica's sandboxes, so this is patient.
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 200m, memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: keys, mountPath: /etc/cofferdam/keys, readOnly: true}
            - {name: tls, mountPath: /etc/cofferdam/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: keys
          secret: {secretName: cofferdam-keys, defaultMode: 0440}
        - name: tls
          secret: {secretName: cofferdam-tls, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata: {name: cofferdam, namespace: cofferdam-service}
spec:
  selector: {app.kubernetes.io/name: cofferdam}
  ports:
    - {name: https, port: 443, targetPort: https}
---
# This name resolves to each replica that is ready. The replicas find each other's sandboxes through it.
apiVersion: v1
kind: Service
metadata: {name: cofferdam-peers, namespace: cofferdam-service}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: cofferdam}
  ports:
    - {name: https, port: 8443, targetPort: https}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: cofferdam, namespace: cofferdam-service}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: cofferdam}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    # A replica's event loop has one thread, which this keeps half idle.
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 500m}
    # This is half of --jobs. It needs an adapter that serves Prometheus's series as custom metrics.
    - type: Pods
      pods:
        metric: {name: cofferdam_runs_running}
        target: {type: AverageValue, averageValue: "32"}
  behavior:
    # A replica that is removed closes its sandboxes.
    scaleDown:
      stabilizationWindowSeconds: 1800
      policies:
        - {type: Pods, value: 1, periodSeconds: 600}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: cofferdam, namespace: cofferdam-service}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: cofferdam}
