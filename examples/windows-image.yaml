# A Windows image on Linux nodes
#
# The scheduler never looks at images. Once on a node, the Pod goes to ImagePullBackOff.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
spec:
  replicas: 1
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
    spec:
      containers:
        - name: reports
          image: registry.willrun.test/reports:ltsc2022
