apiVersion: v1
kind: Service
metadata: {name: same-zone}
spec:
  selector: {app: web}
  ports: [{port: 80}]
  trafficDistribution: PreferSameZone
