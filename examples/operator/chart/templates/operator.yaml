apiVersion: v1
kind: ServiceAccount
metadata: {name: operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: operator}
rules:
  - {apiGroups: [example.com], resources: [widgets], verbs: [list]}
  - {apiGroups: [example.com], resources: [widgets/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}
subjects: [{kind: ServiceAccount, name: operator, namespace: {{ .Release.Namespace }}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      serviceAccountName: operator
      containers:
        - name: operator
          image: example.com/operator:{{ .Values.operator }}
          env:
            - {name: CERT_DIR, value: /etc/webhook}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports: [{name: webhook, containerPort: 9443}]
          readinessProbe: {httpGet: {scheme: HTTPS, port: webhook, path: /readyz}}
          volumeMounts: [{name: certificate, mountPath: /etc/webhook}]
      volumes: [{name: certificate, secret: {secretName: webhook}}]
