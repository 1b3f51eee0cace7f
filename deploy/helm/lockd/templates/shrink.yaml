{{- $name := include "lockd.name" . }}
{{- $running := dig "spec" "replicas" 0 (lookup "apps/v1" "StatefulSet" .Release.Namespace $name) }}
{{- if or .Values.shrink (gt (int $running) (int .Values.replicas)) }}
# Takes the surplus pods out of the cluster while they still run. Deleted first, they
# would take the majority with them. If this fails, the upgrade deletes no pod.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-shrink
  labels: {{- include "lockd.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels: # not the nodes' labels, by which the services would select this pod
        app.kubernetes.io/name: lockd-shrink
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- include "lockd.podSecurity" . | nindent 8 }}
      containers:
        - name: shrink
          {{- include "lockd.container" . | nindent 10 }}
          args:
            - cluster
            - shrink
            - --addr={{ include "lockd.scheme" . }}://{{ $name }}-0.{{ $name }}-peers.{{ .Release.Namespace }}.svc:7400
            {{- range until (int .Values.replicas) }}
            - --keep={{ $name }}-{{ . }}
            {{- end }}
            - --token-file=/etc/lockd/secrets/admin-token
            {{- if .Values.tlsSecret }}
            - --ca-cert=/etc/lockd/tls/tls.crt
            {{- end }}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            limits: {memory: 128Mi}
          volumeMounts:
            - {name: secrets, mountPath: /etc/lockd/secrets, readOnly: true}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/lockd/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: secrets
          secret:
            secretName: {{ include "lockd.secret" . | quote }}
            defaultMode: 288 # 0440
            items: [{key: admin-token, path: admin-token}]
        {{- with .Values.tlsSecret }}
        - name: tls
          secret:
            secretName: {{ quote . }}
            items: [{key: tls.crt, path: tls.crt}]
        {{- end }}
      {{- toYaml (pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName") | nindent 6 }}
{{- end }}
