# A tag that was never pushed
#
# The registry has app:1 and app:2. Once on a node, the Pod goes to ImagePullBackOff.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  replicas: 1
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      containers:
        - name: checkout
          image: registry.willrun.test/app:3
