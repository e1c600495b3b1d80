{{- if eq .Values.finding "h9" }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ if .Values.upgraded }}storage{{ else }}data{{ end }} }
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
{{- end }}
