# A ReplicaSet storm
#
# Nothing is wrong with this Deployment. Another webhook adds a variable to its ReplicaSets, so none ever matches
# the template, and the controller keeps making new ones.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
spec:
  replicas: 1
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      containers:
        - name: storefront
          image: registry.willrun.test/app:1
