{{- if ne (eq .Values.secrets.access "namespaces") (not (empty .Values.secrets.namespaces)) }}
{{- fail "secrets.access=namespaces and a list in secrets.namespaces go together: set both or neither" }}
{{- end }}
{{- if ne .Values.secrets.access "none" }}
# Optional. Without it, images behind a pull secret and references to Secrets go unchecked.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: willrun-secrets
  labels:
    {{- include "willrun.labels" . | nindent 4 }}
rules:
  # Pull secrets, to ask a registry as the kubelet would; and whether the keys that a Pod names exist.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
{{- end }}
{{- if eq .Values.secrets.access "all" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: willrun-secrets
  labels:
    {{- include "willrun.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: willrun-secrets}
{{ include "willrun.subjects" . }}
{{- end }}
{{- range .Values.secrets.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: willrun-secrets
  namespace: {{ quote . }}
  labels:
    {{- include "willrun.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: willrun-secrets}
{{ include "willrun.subjects" $ }}
{{- end }}
