{{- if eq .Values.finding "h8" }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: app, image: "example.com/db:{{ if .Values.upgraded }}2{{ else }}1{{ end }}"}]
{{- end }}
