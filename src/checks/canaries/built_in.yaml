# The built-in canaries. One that the starting version refuses, or drops a field of, is left out of the round.
# So a field that is new in some release has a manifest to itself.
#
# They must be harmless on any cluster: no load balancer, node port or disk, and few pods that run.
# manifest_files.rs adds each container's image and security context, and a scheduling gate to each Pod.
# manifest.rs adds each workload's selector. With -v, the pause image prints its version and ends.
apiVersion: apps/v1
kind: Deployment
metadata: {name: rolling}
spec:
  replicas: 1
  revisionHistoryLimit: 1
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  template:
    spec:
      containers: [{name: main}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: recreate}
spec:
  replicas: 0
  minReadySeconds: 1
  progressDeadlineSeconds: 900
  strategy: {type: Recreate}
  template:
    spec:
      containers: [{name: main}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ordered}
spec:
  replicas: 1
  serviceName: headless
  template:
    spec:
      containers: [{name: main}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ordinals}
spec:
  replicas: 0
  serviceName: headless
  podManagementPolicy: Parallel
  ordinals: {start: 3}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
  template:
    spec:
      containers: [{name: main}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: max-unavailable}
spec:
  replicas: 0
  serviceName: headless
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 2}}
  template:
    spec:
      containers: [{name: main}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: surge}
spec:
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  template:
    spec:
      nodeSelector: {upheaval.dev/canary: none}
      containers: [{name: main}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: failure-policy}
spec:
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, args: [-v]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed}
spec:
  completionMode: Indexed
  completions: 1
  backoffLimitPerIndex: 6
  maxFailedIndexes: 1
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, args: [-v]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: success-policy}
spec:
  suspend: true
  completionMode: Indexed
  completions: 3
  successPolicy: {rules: [{succeededIndexes: "0-1", succeededCount: 1}]}
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, args: [-v]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: managed-by}
spec:
  suspend: true
  managedBy: upheaval.dev/nobody
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, args: [-v]}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: time-zone}
spec:
  suspend: true
  schedule: 0 3 * * *
  timeZone: Europe/Oslo
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers: [{name: main, args: [-v]}]
---
apiVersion: v1
kind: Pod
metadata: {name: probes, labels: {app: probes, track: stable}}
spec:
  readinessGates: [{conditionType: upheaval.dev/canary}]
  containers:
    - name: main
      ports: [{name: dns, containerPort: 5353, protocol: UDP}, {name: dns-tcp, containerPort: 5353}]
      startupProbe: {grpc: {port: 9000}, terminationGracePeriodSeconds: 5}
      livenessProbe: {httpGet: {path: /healthz, port: 8080}}
      readinessProbe: {tcpSocket: {port: 8080}}
---
apiVersion: v1
kind: Pod
metadata: {name: sidecar, labels: {app: sidecar, track: stable}}
spec:
  initContainers: [{name: proxy, restartPolicy: Always}]
  containers: [{name: main}]
---
apiVersion: v1
kind: Pod
metadata: {name: spread, labels: {app: spread, track: stable}}
spec:
  containers: [{name: main}]
  topologySpreadConstraints:
    - topologyKey: topology.kubernetes.io/zone
      maxSkew: 1
      minDomains: 2
      whenUnsatisfiable: DoNotSchedule
      nodeAffinityPolicy: Ignore
      nodeTaintsPolicy: Honor
      labelSelector: {matchLabels: {app: spread}}
---
apiVersion: v1
kind: Pod
metadata: {name: spread-label-keys, labels: {app: spread-label-keys, track: stable}}
spec:
  containers: [{name: main}]
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector: {matchLabels: {app: spread-label-keys}}
      matchLabelKeys: [track]
---
apiVersion: v1
kind: Pod
metadata: {name: affinity, labels: {app: affinity, track: stable}}
spec:
  containers: [{name: main}]
  tolerations: [{key: upheaval.dev/canary, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]
  affinity:
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 1
          preference: {matchExpressions: [{key: kubernetes.io/os, operator: In, values: [linux]}]}
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector: {matchLabels: {app: affinity}}
          namespaceSelector: {matchLabels: {upheaval.dev/canary: none}}
---
apiVersion: v1
kind: Pod
metadata: {name: affinity-label-keys, labels: {app: affinity-label-keys, track: stable}}
spec:
  containers: [{name: main}]
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector: {matchLabels: {app: affinity-label-keys}}
          matchLabelKeys: [track]
---
apiVersion: v1
kind: Pod
metadata: {name: volumes, labels: {app: volumes, track: stable}}
spec:
  containers:
    - name: main
      env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
      envFrom: [{prefix: APP_, configMapRef: {name: none, optional: true}}]
      volumeMounts: [{name: cache, mountPath: /cache, subPathExpr: $(NODE)}]
  volumes:
    - {name: cache, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
    - name: facts
      projected:
        sources:
          - serviceAccountToken: {path: token, audience: canary, expirationSeconds: 600}
          - downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: dns, labels: {app: dns, track: stable}}
spec:
  containers: [{name: main}]
  os: {name: linux}
  hostname: canary
  subdomain: headless
  setHostnameAsFQDN: true
  hostAliases: [{ip: 192.0.2.1, hostnames: [canary.example]}]
  dnsConfig: {searches: [canary.example], options: [{name: ndots, value: "2"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: dns-underscore, labels: {app: dns-underscore, track: stable}}
spec:
  containers: [{name: main}]
  dnsConfig: {searches: [_tcp.canary.example]}
---
apiVersion: v1
kind: Pod
metadata: {name: env-names, labels: {app: env-names, track: stable}}
spec:
  containers: [{name: main, env: [{name: "Logging:Level", value: info}]}]
---
apiVersion: v1
kind: Pod
metadata: {name: sleep-hook, labels: {app: sleep-hook, track: stable}}
spec:
  containers: [{name: main, lifecycle: {preStop: {sleep: {seconds: 1}}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: zero-sleep-hook, labels: {app: zero-sleep-hook, track: stable}}
spec:
  containers: [{name: main, lifecycle: {preStop: {sleep: {seconds: 0}}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: app-armor, labels: {app: app-armor, track: stable}}
spec:
  containers: [{name: main}]
  securityContext: {appArmorProfile: {type: RuntimeDefault}}
---
apiVersion: v1
kind: Pod
metadata: {name: user-namespace, labels: {app: user-namespace, track: stable}}
spec:
  containers: [{name: main}]
  hostUsers: false
---
apiVersion: v1
kind: Pod
metadata: {name: groups-policy, labels: {app: groups-policy, track: stable}}
spec:
  containers: [{name: main}]
  securityContext: {supplementalGroupsPolicy: Strict, fsGroupChangePolicy: OnRootMismatch}
---
apiVersion: v1
kind: Pod
metadata: {name: selinux-policy, labels: {app: selinux-policy, track: stable}}
spec:
  containers: [{name: main}]
  securityContext: {seLinuxChangePolicy: Recursive}
---
apiVersion: v1
kind: Pod
metadata: {name: read-only-mount, labels: {app: read-only-mount, track: stable}}
spec:
  containers:
    - name: main
      volumeMounts: [{name: data, mountPath: /data, readOnly: true, recursiveReadOnly: IfPossible}]
  volumes: [{name: data, emptyDir: {sizeLimit: 1Mi}}]
---
apiVersion: v1
kind: Pod
metadata: {name: resize-policy, labels: {app: resize-policy, track: stable}}
spec:
  containers:
    - name: main
      resources: {requests: {cpu: 1m, memory: 8Mi}, limits: {memory: 8Mi}}
      resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]
---
apiVersion: v1
kind: Pod
metadata: {name: pod-resources, labels: {app: pod-resources, track: stable}}
spec:
  containers: [{name: main}]
  resources: {requests: {cpu: 1m, memory: 8Mi}, limits: {memory: 8Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: ports}
spec:
  selector: {app: nobody}
  sessionAffinity: ClientIP
  internalTrafficPolicy: Local
  ipFamilyPolicy: PreferDualStack
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, targetPort: dns-tcp, appProtocol: kubernetes.io/h2c}
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec:
  selector: {app: nobody}
  clusterIP: None
  publishNotReadyAddresses: true
  ports: [{name: http, port: 80}]
---
apiVersion: v1
kind: Service
metadata: {name: prefer-close}
spec:
  selector: {app: nobody}
  trafficDistribution: PreferClose
  ports: [{name: http, port: 80}]
---
apiVersion: v1
kind: Service
metadata: {name: prefer-same-zone}
spec:
  selector: {app: nobody}
  trafficDistribution: PreferSameZone
  ports: [{name: http, port: 80}]
---
apiVersion: v1
kind: Service
metadata: {name: external-name}
spec: {type: ExternalName, externalName: canary.example}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: once-pod}
spec:
  storageClassName: ""
  selector: {matchLabels: {upheaval.dev/canary: none}}
  resources: {requests: {storage: 1Mi}}
  accessModes: [ReadWriteOncePod]
  volumeMode: Block
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: attributes-class}
spec:
  storageClassName: ""
  selector: {matchLabels: {upheaval.dev/canary: none}}
  resources: {requests: {storage: 1Mi}}
  accessModes: [ReadWriteOnce]
  volumeAttributesClassName: upheaval-none
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: scoped}
spec:
  hard: {pods: "1", requests.cpu: "1"}
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [upheaval-none]}]}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: attributes-scope}
spec:
  hard: {requests.storage: 1Gi}
  scopeSelector: {matchExpressions: [{scopeName: VolumeAttributesClass, operator: In, values: [upheaval-other]}]}
---
apiVersion: v1
kind: LimitRange
metadata: {name: claims}
spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 1Gi}}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: unhealthy-policy}
spec:
  maxUnavailable: 50%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app: nobody}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: port-range}
spec:
  podSelector: {matchLabels: {app: nobody}}
  policyTypes: [Egress]
  egress:
    - to: [{ipBlock: {cidr: 192.0.2.0/24, except: [192.0.2.128/25]}}]
      ports: [{port: 8000, endPort: 8100}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: paths}
spec:
  ingressClassName: upheaval-none
  rules:
    - host: "*.canary.example"
      http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: none, port: {name: http}}}}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: container-metric}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none}
  maxReplicas: 2
  behavior: {scaleDown: {selectPolicy: Min, policies: [{type: Pods, value: 1, periodSeconds: 60}]}}
  metrics:
    - type: ContainerResource
      containerResource: {name: cpu, container: main, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: immutable}
immutable: true
data: {greeting: "grüß dich"}
binaryData: {bytes: AAH/}
---
apiVersion: v1
kind: Secret
metadata: {name: opaque}
stringData: {word: canary}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: no-token}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: named}
rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [none], verbs: [get]}]
