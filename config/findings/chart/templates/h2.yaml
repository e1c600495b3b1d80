{{- if eq .Values.finding "h2" }}
apiVersion: v1
kind: Service
metadata: {name: dns}
spec:
  selector: {app: web}
  ports:
    - {name: metrics, port: 9153, protocol: TCP}
    - {name: dns, port: 53, protocol: UDP}
{{- if .Values.upgraded }}
    - {name: dns-tcp, port: 53, protocol: TCP}
{{- end }}
{{- end }}
