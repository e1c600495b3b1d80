{{- if eq .Values.finding "h7" }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
{{- if not .Values.upgraded }}
  replicas: 4
{{- end }}
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers: [{name: app, image: "example.com/api:{{ if .Values.upgraded }}2{{ else }}1{{ end }}"}]
{{- if .Values.upgraded }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: api}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api}
  minReplicas: 4
  maxReplicas: 8
{{- end }}
{{- end }}
