{{- if eq .Values.finding "h6" }}
{{- if not .Values.upgraded }}
apiVersion: v1
kind: ConfigMap
metadata: {name: dropped}
data: {key: value}
{{- end }}
{{- end }}
