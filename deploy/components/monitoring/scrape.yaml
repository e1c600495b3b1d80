apiVersion: v1
kind: Service
metadata:
  name: upheaval
  namespace: upheaval
  labels: {app.kubernetes.io/name: upheaval}
spec:
  selector: {app.kubernetes.io/name: upheaval}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: upheaval
  namespace: upheaval
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: upheaval}
  endpoints:
    - {port: http, interval: 30s}
