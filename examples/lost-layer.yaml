# A layer that the registry lost
#
# The tag resolves, but a blob that its manifest names is gone. Once on a node, the Pod goes to ImagePullBackOff.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: archive
spec:
  replicas: 1
  selector:
    matchLabels: {app: archive}
  template:
    metadata:
      labels: {app: archive}
    spec:
      containers:
        - name: archive
          image: registry.willrun.test/archive:1
