{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "lockd.name" . }}
  labels: {{- merge (include "lockd.labels" . | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "lockd.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      scheme: {{ include "lockd.scheme" . }}
      authorization:
        credentials: {name: {{ include "lockd.secret" . | quote }}, key: monitor-token}
      {{- with .Values.podMonitor.tlsConfig }}
      tlsConfig: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
