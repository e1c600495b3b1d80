apiVersion: apps/v1
kind: Deployment
metadata: {name: confined}
spec:
  replicas: 1
  selector: {matchLabels: {app: confined}}
  template:
    metadata: {labels: {app: confined}}
    spec:
      securityContext: {appArmorProfile: {type: RuntimeDefault}}
      containers: [{name: app, image: example.com/app:1}]
