# A SecretProviderClass in the wrong namespace
#
# The class went to the namespace platform, and a Pod can mount only one from its own. Once on a node, the Pod
# stays in ContainerCreating for ever.
apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: secrets-store.csi.x-k8s.io/v1
kind: SecretProviderClass
metadata:
  name: billing-keys
  namespace: platform
spec:
  provider: vault
  parameters:
    roleName: billing
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
spec:
  replicas: 1
  selector:
    matchLabels: {app: billing}
  template:
    metadata:
      labels: {app: billing}
    spec:
      containers:
        - name: billing
          image: registry.willrun.test/app:1
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
      volumes:
        - name: keys
          csi:
            driver: secrets-store.csi.k8s.io
            readOnly: true
            volumeAttributes:
              secretProviderClass: billing-keys
