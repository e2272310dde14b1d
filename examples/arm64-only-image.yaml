# An arm64-only image on amd64 nodes
#
# With no selector and no toleration, only the amd64 nodes take the Pod. There it goes to ImagePullBackOff.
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
      containers:
        - name: encoder
          image: registry.willrun.test/encoder:1
