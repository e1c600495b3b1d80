apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
  namespace: upheaval
spec:
  schedule: "0 1 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  # Skip a night that cannot start on time. Otherwise its drill could start during the day.
  startingDeadlineSeconds: 1800
  failedJobsHistoryLimit: 7
  jobTemplate:
    spec:
      # Exit 3 is retried, because a pod that should resume may start while the API is away.
      backoffLimit: 6
      podFailurePolicy:
        rules:
          # A verdict, or a bad drill file, is final.
          - action: FailJob
            onExitCodes: {containerName: upheaval, operator: In, values: [1, 2, 4]}
          # Evicted, killed or rebooted: the next pod resumes, however often this happens.
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget}]
          - action: Ignore
            onExitCodes: {containerName: upheaval, operator: In, values: [130, 137, 143, 255]}
      template:
        metadata:
          labels: {app.kubernetes.io/name: upheaval, app.kubernetes.io/component: nightly}
        spec:
          serviceAccountName: upheaval
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            fsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          # Move on soon if this pod's node does not come back: a rollback may be due.
          tolerations:
            - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
            - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
          containers:
            - name: upheaval
              image: upheaval
              args:
                - run
                - /drill/drill.yaml
                - --yes
                - --run-id=$(RUN_ID)
                - --out=/out/$(RUN_ID)
                - --listen=0.0.0.0:8080
                - --log-format=json
              env:
                # The name of this night's Job, such as nightly-29984760.
                - name: RUN_ID
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['batch.kubernetes.io/job-name']
              ports:
                - {name: http, containerPort: 8080}
              livenessProbe:
                httpGet: {path: /healthz, port: http}
                timeoutSeconds: 5
                failureThreshold: 6
              readinessProbe:
                httpGet: {path: /readyz, port: http}
                timeoutSeconds: 5
              resources:
                requests: {cpu: 50m, memory: 128Mi}
                limits: {memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: drill, mountPath: /drill, readOnly: true}
                - {name: out, mountPath: /out}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: drill
              configMap: {name: drill}
            - name: out
              persistentVolumeClaim: {claimName: nightly}
            - name: tmp
              emptyDir: {}
