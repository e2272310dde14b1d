apiVersion: v2
name: willrun
description: "A Kubernetes admission webhook: if the cluster admits it, it starts."
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
