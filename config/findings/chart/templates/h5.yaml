{{- if eq .Values.finding "h5" }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: {{ not .Values.upgraded }}
      schema: {openAPIV3Schema: {type: object}}
{{- if .Values.upgraded }}
    - name: v2
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object}}
{{- end }}
{{- end }}
