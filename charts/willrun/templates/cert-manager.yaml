{{- if .Values.certManager.enabled }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: willrun
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "willrun.labels" . | nindent 4 }}
spec:
  secretName: {{ include "willrun.tlsSecret" . }}
  secretTemplate:
    labels:
      {{- include "willrun.labels" . | nindent 6 }}
  dnsNames:
    - willrun.{{ .Release.Namespace }}.svc
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef:
    {{- .Values.certManager.issuerRef | default (dict "name" "willrun-ca") | toYaml | nindent 4 }}
{{- if not .Values.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: willrun-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "willrun.labels" . | nindent 4 }}
spec:
  ca: {secretName: willrun-cert-manager-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: willrun-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "willrun.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: willrun CA
  secretName: willrun-cert-manager-ca
  secretTemplate:
    labels:
      {{- include "willrun.labels" . | nindent 6 }}
  duration: 87600h
  # The key outlives a renewal, so that the renewed CA still vouches for the certificate in use.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: willrun-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: willrun-self-signed
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "willrun.labels" . | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
