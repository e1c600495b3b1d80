{{- /* The certificate is made once, and kept from then on. */}}
{{- $tls := (lookup "v1" "Secret" .Release.Namespace "webhook").data }}
{{- if not $tls }}
{{-   $host := printf "webhook.%s.svc" .Release.Namespace }}
{{-   $ca := genCA "widgets" 365 }}
{{-   $server := genSignedCert $host nil (list $host) 365 $ca }}
{{-   $tls = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $server.Cert) "tls.key" (b64enc $server.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata: {name: webhook}
data: {{ toJson $tls }}
---
apiVersion: v1
kind: Service
metadata: {name: webhook}
spec:
  selector: {app: operator}
  ports: [{port: 443, targetPort: webhook}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {namespace: {{ .Release.Namespace }}, name: webhook, path: /convert}
        caBundle: {{ get $tls "ca.crt" }}
  versions:
    {{- range $version := list "1" "2" }}
    - name: v{{ $version }}
      served: true
      storage: {{ eq $version (toString $.Values.operator) }}
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, properties: {operator: {type: string}}}
            spec:
              type: object
              {{- if eq $version "1" }}
              properties: {address: {type: string}}
              {{- else }}
              properties: {host: {type: string}, port: {type: integer}}
              {{- end }}
    {{- end }}
