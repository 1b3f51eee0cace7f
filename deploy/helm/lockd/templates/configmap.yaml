apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lockd.name" . }}
  labels: {{- include "lockd.labels" . | nindent 4 }}
data:
  lockd.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
