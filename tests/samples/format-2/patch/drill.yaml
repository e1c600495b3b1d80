name: test
upgrade:
  patch:
    object: {apiVersion: example.com/v1, kind: Database, namespace: default, name: main}
    merge: {spec: {version: "16.4", tuning: {workers: 8}, legacy: null}}
  track:
    - apiVersion: example.com/v1
      kind: Database
      namespace: default
      selector: member
      updated: self.status.version == "16.4"
      failed: self.status.version == "corrupt"
  settle: 1s
rollback: {at: 50%}
