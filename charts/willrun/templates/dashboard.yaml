{{- if (.Values.dashboard).enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: willrun-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels := merge (include "willrun.labels" . | fromYaml) (.Values.dashboard.labels | default dict) }}
    {{- merge $labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
  {{- with .Values.dashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  willrun.json: |
    {{- .Files.Get "dashboards/willrun.json" | nindent 4 }}
{{- end }}
