{{- if eq .Values.finding "h3" }}
{{- if not .Values.upgraded }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: kept
  annotations: {helm.sh/resource-policy: keep}
data: {key: value}
{{- end }}
{{- end }}
