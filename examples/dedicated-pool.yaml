# A dedicated pool
#
# The Deployment selects the GPU nodes, which are tainted dedicated=gpu. The policy does not let willrun
# tolerate that taint on anyone's behalf.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trainer
spec:
  replicas: 1
  selector:
    matchLabels: {app: trainer}
  template:
    metadata:
      labels: {app: trainer}
    spec:
      nodeSelector:
        pool: gpu
      containers:
        - name: trainer
          image: registry.willrun.test/app:1
