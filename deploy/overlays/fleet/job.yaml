apiVersion: batch/v1
kind: Job
metadata:
  name: fleet
spec:
  completionMode: Indexed
  # The number of kubeconfigs, and how many clusters are drilled at once.
  completions: 3
  parallelism: 3
  # Exit 3 is retried, because a pod that should resume may start while the API is away.
  backoffLimitPerIndex: 6
  podFailurePolicy:
    rules:
      # A verdict, or a bad drill file, is final.
      - action: FailIndex
        onExitCodes: {containerName: upheaval, operator: In, values: [1, 2, 4]}
      # Evicted, killed or rebooted: the next pod resumes, however often this happens.
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      - action: Ignore
        onExitCodes: {containerName: upheaval, operator: In, values: [130, 137, 143, 255]}
  template:
    spec:
      # The pods get no credentials for the hub.
      automountServiceAccountToken: false
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: upheaval
          image: upheaval
          args:
            - run
            - /drill/drill.yaml
            - --yes
            - --kubeconfig=/kubeconfigs/$(INDEX)
            - --run-id=$(RUN_ID)
            - --out=/out/$(RUN_ID)/$(INDEX)
            - --log-format=json
          env:
            # The same for every pod of this Job, and new for the next Job.
            - name: RUN_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: drill, mountPath: /drill, readOnly: true}
            - {name: kubeconfigs, mountPath: /kubeconfigs, readOnly: true}
            - {name: out, mountPath: /out}
      volumes:
        - name: drill
          configMap: {name: drill}
        - name: kubeconfigs
          secret: {secretName: kubeconfigs}
        - name: out
          persistentVolumeClaim: {claimName: results}
