# A typo in a selector
#
# The nodes are in zone-a, zone-b and zone-c. The selector says zone-aa.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
spec:
  replicas: 1
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      nodeSelector:
        topology.kubernetes.io/zone: zone-aa
      containers:
        - name: search
          image: registry.willrun.test/app:1
