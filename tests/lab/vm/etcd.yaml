# A static pod, as kubeadm writes it, with time-outs that suit an emulated processor. Its second
# container is a decoy: as on OpenShift, a proxy that is also named etcd runs in the host's network.
apiVersion: v1
kind: Pod
metadata:
  name: etcd
  namespace: kube-system
  labels: {component: etcd, tier: control-plane}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  containers:
    - name: etcd
      image: lab.invalid/etcd:1
      args:
        - --name=@NODE@
        - --data-dir=/var/lib/etcd
        - --listen-client-urls=http://@ADDRESS@:2379
        - --advertise-client-urls=http://@ADDRESS@:2379
        - --listen-peer-urls=http://@ADDRESS@:2380
        - --initial-advertise-peer-urls=http://@ADDRESS@:2380
        - --initial-cluster=node-1=http://10.0.1.15:2380,node-2=http://10.0.2.15:2380,node-3=http://10.0.3.15:2380
        - --listen-metrics-urls=http://127.0.0.1:2381
        - --heartbeat-interval=500
        - --election-timeout=5000
        - --pre-vote
      env:
        - {name: GOGC, value: "400"}
      resources:
        requests: {cpu: 400m}
      readinessProbe:
        httpGet: {host: 127.0.0.1, port: 2381, path: /health}
        periodSeconds: 5
        timeoutSeconds: 15
      volumeMounts:
        - {name: data, mountPath: /var/lib/etcd}
    - name: etcd-metrics
      image: lab.invalid/etcd:1
      args:
        - grpc-proxy
        - start
        - --endpoints=http://@ADDRESS@:2379
        - --listen-addr=@ADDRESS@:9977
        - --advertise-client-url=
  volumes:
    - name: data
      hostPath: {path: /var/lib/etcd, type: DirectoryOrCreate}
