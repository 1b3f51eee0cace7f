{{- $name := include "lockd.name" . }}
{{- $domain := printf "%s-peers.%s.svc" $name .Release.Namespace }}
{{- $scheme := include "lockd.scheme" . }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "lockd.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}-peers
  replicas: {{ .Values.replicas }}
  # In order, the first pod would wait for ever for peers that wait for it.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "lockd.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "lockd.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ toYaml .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 23 }} # a handover may take 20 s
      securityContext: {{- include "lockd.podSecurity" . | nindent 8 }}
      containers:
        - name: lockd
          {{- include "lockd.container" . | nindent 10 }}
          args:
            - serve
            - --config=/etc/lockd/config/lockd.yaml
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/lockd/data
            - --http=0.0.0.0:7400
            - --url={{ $scheme }}://$(POD_NAME).{{ $domain }}:7400
            - --cluster=0.0.0.0:7401
            # Not the pod's name, which DNS may still give the last pod's address.
            - --advertise=$(POD_IP)
            {{- range until (int .Values.replicas) }}
            - --join={{ $name }}-{{ . }}.{{ $domain }}:7401
            {{- end }}
            - --bootstrap-expect={{ .Values.replicas }}
            # After scaling down and up again, a pod finds the volume of a node that was removed.
            - --rejoin-if-removed
            - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
            - --cluster-secret-file=/etc/lockd/secrets/cluster.secret
            - --tokens-file=/etc/lockd/secrets/tokens.txt
            {{- if .Values.tlsSecret }}
            - --tls-cert=/etc/lockd/tls/tls.crt
            - --tls-key=/etc/lockd/tls/tls.key
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          envFrom: {{- toYaml .Values.envFrom | nindent 12 }}
          ports:
            - {name: http, containerPort: 7400}
            - {name: cluster, containerPort: 7401}
            - {name: gossip, containerPort: 7401, protocol: UDP}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ upper $scheme }}}
            periodSeconds: 2
            failureThreshold: 150
          # Not /readyz: a restart does not bring a lost majority back. /healthz fails while the node is hung or its
          # disk is stalled. The others take over in seconds without a restart, so it can wait out a hiccup of the storage.
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ upper $scheme }}}
            timeoutSeconds: 5
            periodSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ upper $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/lockd}
            - {name: config, mountPath: /etc/lockd/config, readOnly: true}
            - {name: secrets, mountPath: /etc/lockd/secrets, readOnly: true}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/lockd/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: secrets
          secret: {secretName: {{ include "lockd.secret" . | quote }}, defaultMode: 288} # 0440
        {{- with .Values.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
      affinity:
        podAntiAffinity:
          {{- if .Values.requireSeparateMachines }}
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "lockd.selector" . | nindent 18 }}
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "lockd.selector" . | nindent 20 }}
          {{- end }}
      {{- toYaml (pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "topologySpreadConstraints" "priorityClassName") | nindent 6 }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size }}}
