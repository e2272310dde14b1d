apiVersion: apps/v1
kind: Deployment
metadata:
  name: willrun
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "willrun.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "willrun.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "willrun.selector" . | nindent 8 }}
      {{- with include "willrun.podMetadata" . }}{{ indent 6 . }}{{ end }}
    spec:
      serviceAccountName: willrun
      containers:
        - name: willrun
          args:
            - serve
            # Private GKE clusters let the control plane reach only 443 and 10250.
            - --port=10250
            - --namespace={{ .Release.Namespace }}
            - --workers={{ .Values.workers }}
            {{- if .Values.certManager.enabled }}
            - --tls-cert=/etc/willrun/tls/tls.crt
            - --tls-key=/etc/willrun/tls/tls.key
            {{- end }}
          {{- include "willrun.container" . | nindent 10 }}
            {{- if .Values.certManager.enabled }}
            - {name: tls, mountPath: /etc/willrun/tls, readOnly: true}
            {{- end }}
          ports:
            - {name: https, containerPort: 10250}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              # Keep answering until the Service has dropped this Pod. While the file is there, each answer
              # closes its connection, which moves the API server's kept-alive ones to another replica.
              # It is removed since /tmp outlives a container that is restarted.
              exec:
                command: [sh, -c, touch /tmp/willrun-draining; sleep 5; rm /tmp/willrun-draining]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
      # Preferred and not required, so that it also runs, and rolls, on a single node.
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "willrun.selector" $ | nindent 14 }}
        {{- end }}
      {{- include "willrun.pod" . | nindent 6 }}
        {{- if .Values.certManager.enabled }}
        - name: tls
          secret: {secretName: {{ include "willrun.tlsSecret" . }}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: willrun
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "willrun.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "willrun.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: willrun
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "willrun.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # A broken replica must not hold up a node drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "willrun.selector" . | nindent 6 }}
