"""Stands in for every node's kubelet. It only writes to the API, and runs nothing.

A node is up while its folder has a boot-id. Its kubelet then renews its lease, reports that
boot ID, keeps the pods of etcd and the API server true to what answers, and says that any
other pod is ready a few seconds after it was scheduled.
"""

import http.client
import json
import sys
import time
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from probe import Probe, connect

Object = dict[str, Any]

POD_START = 5.0
LEASE_EVERY = 5.0
# A static pod stays ready through a few failed probes, as in an election.
UNREADY_AFTER = 5.0
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
ROLE = "node-role.kubernetes.io/control-plane"


def now(digits: str = "seconds") -> str:
    return datetime.now(timezone.utc).isoformat(timespec=digits).replace("+00:00", "Z")


def is_ready(thing: Object) -> bool:
    conditions = thing["status"].get("conditions", [])
    return any(it["type"] == "Ready" and it["status"] == "True" for it in conditions)


def readiness(ready: bool) -> list[Object]:
    return [{"type": "Ready", "status": str(ready), "lastTransitionTime": now()}]


class Api:
    def __init__(self, lab: Path) -> None:
        self.connection = connect((lab / "url").read_text().strip(), lab)
        users = [line.split(",") for line in (lab / "pki/tokens.csv").read_text().splitlines()]
        self.token = next(user[0] for user in users if user[1] == "admin")

    def call(self, method: str, path: str, body: Object | None = None) -> Object:
        """Returns nothing for an object that is missing, or is there already."""
        form = "strategic-merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": f"application/{form}"}
        self.connection.request(method, path, json.dumps(body) if body else None, headers)
        response = self.connection.getresponse()
        text = response.read()
        if response.status in (404, 409):
            return {}
        if response.status >= 300:
            raise http.client.HTTPException(f"{method} {path}: {response.status} {text!r}")
        reply: Object = json.loads(text)
        return reply


class Kubelet:
    def __init__(self, api: Api, folder: Path) -> None:
        self.api, self.folder, self.name = api, folder, folder.name
        self.probes: dict[str, Probe] = {}
        if (folder / "etcd.url").exists():
            self.probes["etcd"] = Probe(folder.parent, folder / "etcd.url", "/health")
            self.probes["kube-apiserver"] = Probe(folder.parent, folder / "api.url", "/readyz")
        self.registered = False
        self.boot_id, self.booted, self.lease_due = "", 0.0, 0.0
        self.started: dict[str, float] = {}

    def register(self) -> None:
        labels = {"kubernetes.io/hostname": self.name, "kubernetes.io/os": "linux"}
        room = {"cpu": "8", "memory": "16Gi", "pods": "110"}
        node: Object = {
            "metadata": {"name": self.name, "labels": labels},
            "status": {"capacity": room, "allocatable": room},
        }
        if self.probes:
            labels[ROLE] = ""
            node["spec"] = {"taints": [{"key": ROLE, "effect": "NoSchedule"}]}
        self.api.call("POST", "/api/v1/nodes", node)
        self.api.call("POST", LEASES, {"metadata": {"name": self.name}})
        self.registered = True

    def image(self, component: str) -> str:
        file = self.folder / f"{component}.version"
        return f"registry.example/{component}:{file.read_text().strip() if file.exists() else 1}"

    def add_mirror_pod(self, component: str) -> None:
        metadata = {
            "name": f"{component}-{self.name}",
            "labels": {"component": component, "tier": "control-plane"},
            "annotations": {"kubernetes.io/config.mirror": component},
        }
        container = {"name": component, "image": self.image(component)}
        pod = {"metadata": metadata, "spec": {"nodeName": self.name, "containers": [container]}}
        self.api.call("POST", "/api/v1/namespaces/kube-system/pods", pod)

    def sync(self, nodes: list[Object], pods: list[Object]) -> None:
        try:
            boot_id = (self.folder / "boot-id").read_text().strip()
        except FileNotFoundError:
            return
        if not self.registered:
            self.register()
        if boot_id != self.boot_id:
            self.boot_id, self.booted, self.lease_due = boot_id, time.monotonic(), 0.0
        for pod in pods:
            if pod["spec"].get("nodeName") == self.name:
                self.sync_pod(pod)
        for component in self.probes:
            if all(pod["metadata"]["name"] != f"{component}-{self.name}" for pod in pods):
                self.add_mirror_pod(component)
        for node in nodes:
            shown = node["status"]["nodeInfo"]["bootID"] == boot_id and is_ready(node)
            if node["metadata"]["name"] == self.name and not shown:
                status = {"conditions": readiness(True), "nodeInfo": {"bootID": boot_id}}
                self.api.call("PATCH", f"/api/v1/nodes/{self.name}/status", {"status": status})
        if time.monotonic() >= self.lease_due:
            spec = {"holderIdentity": self.name, "renewTime": now("microseconds")}
            self.api.call("PATCH", f"{LEASES}/{self.name}", {"spec": spec})
            self.lease_due = time.monotonic() + LEASE_EVERY

    def sync_pod(self, pod: Object) -> None:
        metadata = pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        component = metadata.get("labels", {}).get("component")
        probe = self.probes.get(component)
        outdated = probe and pod["spec"]["containers"][0]["image"] != self.image(component)
        if "deletionTimestamp" in metadata or outdated:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            self.api.call("DELETE", path, options)
            self.started.pop(metadata["uid"], None)
            return
        # The process that still answers is not this pod's.
        if probe and (self.folder / f"{component}.stopping").exists():
            self.started[metadata["uid"]] = time.monotonic()
        started = self.started.setdefault(metadata["uid"], time.monotonic())
        if probe:
            ready = probe.last_good > max(self.booted, started) and probe.good_within(UNREADY_AFTER)
        else:
            ready = time.monotonic() - started >= POD_START
        if ready != is_ready(pod):
            status = {"phase": "Running", "conditions": readiness(ready)}
            self.api.call("PATCH", f"{path}/status", {"status": status})


def main(lab: Path) -> None:
    api = Api(lab)
    kubelets = [Kubelet(api, file.parent) for file in sorted(lab.glob("*/boot-id"))]
    while True:
        try:
            nodes = api.call("GET", "/api/v1/nodes").get("items", [])
            pods = api.call("GET", "/api/v1/pods").get("items", [])
            for kubelet in kubelets:
                kubelet.sync(nodes, pods)
        except (OSError, http.client.HTTPException) as error:
            print(now(), repr(error), flush=True)
            api.connection.close()
        time.sleep(0.4)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
