# Followed live. Check a change first with `willrun policy validate`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: willrun-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "willrun.labels" . | nindent 4 }}
data:
  policy.yaml: |
    {{- toYaml .Values.policy | nindent 4 }}
