# A request that no node can hold
#
# The Pod asks for 6 CPUs, and every node has 4.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: indexer
spec:
  replicas: 1
  selector:
    matchLabels: {app: indexer}
  template:
    metadata:
      labels: {app: indexer}
    spec:
      containers:
        - name: indexer
          image: registry.willrun.test/app:1
          resources:
            requests: {cpu: "6", memory: 1Gi}
