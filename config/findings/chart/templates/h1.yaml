{{- if eq .Values.finding "h1" }}
apiVersion: v1
kind: Secret
metadata: {name: settings}
stringData:
  mode: plain
{{- if .Values.upgraded }}
  feature: enabled
{{- end }}
{{- end }}
