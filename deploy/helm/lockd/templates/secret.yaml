{{- if not .Values.existingSecret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "lockd.name" . }}
  labels: {{- include "lockd.labels" . | nindent 4 }}
  annotations:
    # The volumes outlive the release, and so must what lets clients back in.
    helm.sh/resource-policy: keep
data:
  {{- with lookup "v1" "Secret" .Release.Namespace (include "lockd.name" .) }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  {{- $lines := "" }}
  {{- range $name, $role := dict "admin" "operator" "app" "client" "monitor" "viewer" }}
  {{- $token := print "lockd_" (randAlphaNum 32) }}
  {{- $lines = printf "%s%s %s %s\n" $lines $name $role $token }}
  {{ $name }}-token: {{ b64enc $token }}
  {{- end }}
  tokens.txt: {{ b64enc $lines }}
  cluster.secret: {{ randAlphaNum 64 | b64enc }}
  {{- end }}
{{- end }}
