{{/* Short enough that a pod's revision label and the peers' service fit in 63. */}}
{{- define "lockd.name" -}}
{{- ternary .Release.Name (printf "%s-lockd" .Release.Name) (contains "lockd" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "lockd.secret" -}}
{{- .Values.existingSecret | default (include "lockd.name" .) -}}
{{- end -}}

{{- define "lockd.scheme" -}}
{{- if .Values.tlsSecret }}https{{ else }}http{{ end -}}
{{- end -}}

{{- define "lockd.selector" -}}
app.kubernetes.io/name: lockd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "lockd.labels" -}}
{{ include "lockd.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "lockd.podSecurity" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
fsGroup: 65532
fsGroupChangePolicy: OnRootMismatch
seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{- define "lockd.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}
