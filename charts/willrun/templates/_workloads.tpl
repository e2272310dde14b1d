{{/* The custom workloads, built in and from the policy, as API group: resources. Rules and rights both follow it. */}}
{{- define "willrun.customWorkloads" -}}
{{- $groups := dict
  "" (list "replicationcontrollers")
  "apps.kruise.io" (list "clonesets" "statefulsets" "daemonsets")
  "apps.openshift.io" (list "deploymentconfigs")
  "argoproj.io" (list "rollouts")
  "batch.volcano.sh" (list "jobs")
  "jobset.x-k8s.io" (list "jobsets")
  "keda.sh" (list "scaledjobs")
  "kubeflow.org" (list "pytorchjobs")
  "leaderworkerset.x-k8s.io" (list "leaderworkersets")
  "ray.io" (list "rayclusters")
  "serving.knative.dev" (list "services")
}}
{{- range .Values.policy.workloads }}
{{- $group := .group | default "" }}
{{- if not (regexMatch "^[-.a-z0-9]*/[-a-z0-9]+$" (printf "%v/%v" $group .resource)) }}
{{- fail (printf "policy.workloads: %v needs one group and one resource, in lower case and with no wildcard" .kind) }}
{{- end }}
{{- $_ := append (get $groups $group | default list) .resource | uniq | set $groups $group }}
{{- end }}
{{- toJson $groups }}
{{- end }}
