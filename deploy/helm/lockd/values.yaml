# 1, 3, 5 or 7. When `helm upgrade` lowers it, a Job first takes the surplus pods
# out of the cluster. `kubectl scale` skips that Job, and can lose the majority.
replicas: 3
# Runs that Job in any case. Helm must see the cluster to tell that it is needed,
# so under Argo CD set this in the change that lowers replicas.
shrink: false

# How long a pod that is told to stop goes on serving, for load balancers to notice.
shutdownDelaySeconds: 7

# No image is published: build deploy/Dockerfile and push it to your registry.
image:
  repository: lockd
  tag: "" # the chart's appVersion by default
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret with the keys cluster.secret and tokens.txt, as `lockd keygen` makes
# them, and for scaling down admin-token, with the secret of an operator's token.
# Without one, the chart draws secrets once and keeps them. That needs Helm to
# see the cluster, so set this under Argo CD or `helm template`.
existingSecret: ""

# A kubernetes.io/tls Secret. With one, the API is https. Its names should
# include the service's and *.<service>-peers.<namespace>.svc.
tlsSecret: ""

# Further settings, named like the flags of `lockd serve`.
config:
  # Below lockd's own defaults, so that a node refuses more before it reaches the
  # memory limit. Raise them together.
  max-sessions: 100000
  max-holds: 1000000
  max-waiters: 100000
  # alertmanager: ["http://alertmanager.monitoring:9093"]

# For settings that are secret, such as LOCKD_WEBHOOK and LOCKD_WEBHOOK_SECRET.
envFrom: []
#  - secretRef: {name: lockd-alerts}

storage:
  size: 2Gi
  className: "" # the cluster's default

# A CPU limit would stall a node for long enough to have it voted out.
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 2Gi}

# Whether pods must run on different machines, or only should. Set it in
# production: sessions are lost if one machine takes a majority down with it.
requireSeparateMachines: false
nodeSelector: {}
tolerations: []
topologySpreadConstraints: []
priorityClassName: ""
podAnnotations: {}

service:
  type: ClusterIP
  annotations: {}

# For the Prometheus Operator. It needs a viewer's token in the key monitor-token
# of the Secret above.
podMonitor:
  enabled: false
  labels: {}
  tlsConfig: {}
