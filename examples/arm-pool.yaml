# A pool of Arm nodes
#
# The Deployment selects the arm64 nodes, which are tainted kubernetes.io/arch=arm64, and has no toleration.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: encoder
spec:
  replicas: 1
  selector:
    matchLabels: {app: encoder}
  template:
    metadata:
      labels: {app: encoder}
    spec:
      nodeSelector:
        kubernetes.io/arch: arm64
      containers:
        - name: encoder
          image: registry.willrun.test/encoder:1
