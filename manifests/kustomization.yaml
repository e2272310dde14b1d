# kubectl apply -k manifests/
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - rbac-secrets.yaml
  - policy.yaml
  - server.yaml
  - audit.yaml
  - webhooks.yaml
# As listed, which puts each guard before the binding of the right that it guards.
sortOptions:
  order: fifo
images:
  # Set newName to where you pushed the image.
  - name: willrun
    newName: willrun
