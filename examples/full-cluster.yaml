# A full cluster
#
# Each Pod fits a node, so nothing is denied. But the three amd64 nodes have room for only one each, and the rest stay
# Pending. For a trouble that may pass, ask willrun why.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: workers
spec:
  replicas: 8
  selector:
    matchLabels: {app: workers}
  template:
    metadata:
      labels: {app: workers}
    spec:
      containers:
        - name: worker
          image: registry.willrun.test/app:1
          resources:
            requests: {cpu: "3"}
