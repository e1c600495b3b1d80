{{- /* These stand for the users' objects. As hooks they are made once, and are no part of the release. */}}
{{- range $index := until 3 }}
---
apiVersion: example.com/v1
kind: Widget
metadata:
  name: sample-{{ $index }}
  annotations: {helm.sh/hook: post-install}
spec: {address: "shop-{{ $index }}.example.com:443"}
{{- end }}
