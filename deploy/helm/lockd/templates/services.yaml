apiVersion: v1
kind: Service
metadata:
  name: {{ include "lockd.name" . }}-peers
  labels: {{- include "lockd.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A pod is ready only once it has found the others, by these very names.
  publishNotReadyAddresses: true
  selector: {{- include "lockd.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 7400}
    - {name: cluster, port: 7401}
    - {name: gossip, port: 7401, protocol: UDP}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "lockd.name" . }}
  labels: {{- include "lockd.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "lockd.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 7400}
