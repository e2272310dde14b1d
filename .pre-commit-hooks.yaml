- id: willrun
  name: willrun check
  description: Find Kubernetes workloads that can never start.
  language: python
  entry: willrun check --ignore-other-files
  # To judge against a cluster's facts, override these: args: [--offline, --cluster-state, cluster.json]
  args: [--offline, --no-cluster]
  files: \.ya?ml$
  # Templates, of Helm or another tool, are not YAML until they are rendered.
  exclude: (^|/)templates/
  # In one run, since objects in one file count as present for the others.
  require_serial: true
