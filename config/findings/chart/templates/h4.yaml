{{- if eq .Values.finding "h4" }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 1
  strategy: {type: {{ if .Values.upgraded }}RollingUpdate{{ else }}Recreate{{ end }} }
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers: [{name: app, image: "example.com/api:{{ if .Values.upgraded }}2{{ else }}1{{ end }}"}]
{{- end }}
