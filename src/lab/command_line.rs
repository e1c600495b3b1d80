//! The flags of the masters' processes, and the files that they name.

use serde_json::json;

use super::LabResult;
use super::api::LAB_USER;
use super::cluster::{Cluster, STAND_IN_HOST};
use super::folder::write_private;
use super::node::Node;
use crate::config::ControlPlaneProcess;

/// A socket's path has at most 107 bytes, so it is relative to the folder in which the servers run.
pub const EGRESS_SOCKET: &str = "egress.sock";
/// Where the API servers report each write of a webhook or an APIService.
pub const AUDIT_PATH: &str = "/audit";

/// Only the relay listens on the address that a member advertises. etcd wants a host and a port as the
/// name of its own socket.
pub fn peer_socket(node: &Node) -> String {
    format!("{}:2380", node.name)
}

struct Flags<'a> {
    cluster: &'a Cluster,
    words: Vec<String>,
}

impl Flags<'_> {
    fn add(&mut self, name: &str, value: impl std::fmt::Display) -> &mut Self {
        self.words.push(format!("--{name}={value}"));
        self
    }

    fn pki(&mut self, name: &str, file: &str) -> &mut Self {
        self.add(name, self.cluster.folder.pki(file).display())
    }

    fn key_pair(&mut self, [certificate, key]: [&str; 2], file: &str) -> &mut Self {
        self.pki(certificate, &format!("{file}.crt")).pki(key, &format!("{file}.key"))
    }

    fn etcd(&mut self, node: &Node) {
        let Cluster { addresses, folder, .. } = self.cluster;
        let peer_url = |node: &Node| format!("https://{}", addresses.etcd_peer(node.address));
        let members = self.cluster.masters().iter();
        let members = members.map(|member| format!("{}={}", member.name, peer_url(member)));
        let url = addresses.url(node.address, ControlPlaneProcess::Etcd);
        let identity = format!("etcd-{}", node.name);
        self.add("name", &node.name)
            .add("data-dir", folder.node(&node.name).join("etcd").display())
            .add("initial-cluster", Vec::from_iter(members).join(","))
            .add("initial-advertise-peer-urls", peer_url(node))
            .add("listen-peer-urls", format!("unix://{}", peer_socket(node)))
            .add("advertise-client-urls", &url)
            .add("listen-client-urls", &url)
            .key_pair(["cert-file", "key-file"], &identity)
            .key_pair(["peer-cert-file", "peer-key-file"], &identity)
            .pki("trusted-ca-file", "ca.crt")
            .pki("peer-trusted-ca-file", "ca.crt")
            .add("client-cert-auth", true)
            // With the default timings, busy cores start elections.
            .add("heartbeat-interval", 250)
            .add("election-timeout", 2500);
    }

    fn serving(&mut self, node: &Node, process: ControlPlaneProcess) -> &mut Self {
        let address = self.cluster.addresses.server(node.address, process);
        self.add("bind-address", address.ip())
            .add("secure-port", address.port())
            .key_pair(["tls-cert-file", "tls-private-key-file"], "server")
    }

    fn api_server(&mut self, node: &Node, minor: u64, own_flags: &[String]) {
        let Cluster { addresses, folder, spec, .. } = self.cluster;
        let file = |name: &str| folder.private().join(name).display().to_string();
        self.serving(node, ControlPlaneProcess::KubeApiserver)
            .add("advertise-address", node.address)
            // Endpoints may not hold loopback addresses.
            .add("endpoint-reconciler-type", "none")
            .add("egress-selector-config-file", file("egress.json"))
            .add("etcd-servers", addresses.url(node.address, ControlPlaneProcess::Etcd))
            .pki("etcd-cafile", "ca.crt")
            .key_pair(["etcd-certfile", "etcd-keyfile"], &format!("etcd-{}", node.name))
            .pki("client-ca-file", "ca.crt")
            .add("authorization-mode", "Node,RBAC")
            .add("service-account-issuer", "https://kubernetes.default.svc")
            .pki("service-account-key-file", "service-accounts.pub")
            .pki("service-account-signing-key-file", "service-accounts.key")
            .pki("requestheader-client-ca-file", "ca.crt")
            .add("requestheader-allowed-names", "front-proxy-client")
            .add("requestheader-username-headers", "X-Remote-User")
            .add("requestheader-group-headers", "X-Remote-Group")
            .add("requestheader-extra-headers-prefix", "X-Remote-Extra-")
            .key_pair(["proxy-client-cert-file", "proxy-client-key-file"], "front-proxy")
            .add("service-cluster-ip-range", "10.96.0.0/16")
            .add("kubelet-preferred-address-types", "InternalIP")
            .add("allow-privileged", true);
        if minor >= 27 {
            // Otherwise open watches hold a clean shutdown up for a minute.
            self.add("shutdown-watch-termination-grace-period", "1s");
        }
        // There is one audit policy for all backends, and the user's would send us every request.
        if spec.has_stand_ins && !own_flags.iter().any(|flag| flag.starts_with("--audit-")) {
            self.add("audit-policy-file", file("audit-policy.json"))
                .add("audit-webhook-config-file", file("audit-webhook.kubeconfig"))
                .add("audit-webhook-mode", "blocking");
        }
    }

    fn client(&mut self, node: &Node, process: ControlPlaneProcess) -> &mut Self {
        let folder = self.cluster.folder.node(&node.name);
        let kubeconfig = folder.join(format!("{}.kubeconfig", process.name()));
        self.serving(node, process).add("kubeconfig", kubeconfig.display())
    }

    fn controller_manager(&mut self, node: &Node) {
        let plugins = self.cluster.folder.node(&node.name).join("volume-plugins");
        self.client(node, ControlPlaneProcess::KubeControllerManager)
            .add("use-service-account-credentials", true)
            .pki("root-ca-file", "ca.crt")
            .pki("service-account-private-key-file", "service-accounts.key")
            .key_pair(["cluster-signing-cert-file", "cluster-signing-key-file"], "ca")
            // At the default of 20 a second, 500 loaded Deployments take two minutes to settle.
            .add("kube-api-qps", 200)
            .add("kube-api-burst", 200)
            // It would make this folder under /usr.
            .add("flex-volume-plugin-dir", plugins.display());
    }
}

/// The program, and then its arguments.
pub fn command_line(
    cluster: &Cluster,
    node: &Node,
    process: ControlPlaneProcess,
    is_upgraded: bool,
) -> Vec<String> {
    let release = cluster.spec.master_release(is_upgraded);
    let build = release.build_of(process);
    let own_flags = release.flags.get(&process).cloned().unwrap_or_default();
    let program = build.folder.join(process.name()).display().to_string();
    let mut flags = Flags { cluster, words: vec![program] };
    match process {
        ControlPlaneProcess::Etcd => flags.etcd(node),
        ControlPlaneProcess::KubeApiserver => {
            flags.api_server(node, build.version.minor, &own_flags)
        }
        ControlPlaneProcess::KubeControllerManager => flags.controller_manager(node),
        ControlPlaneProcess::KubeScheduler => {
            flags.client(node, process);
        }
    }
    [flags.words, own_flags].concat()
}

pub fn write_api_server_files(cluster: &Cluster) -> LabResult {
    let write =
        |name: &str, text: String| write_private(&cluster.folder.private().join(name), text);
    let connection =
        json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": EGRESS_SOCKET}}});
    let selections =
        ["cluster", "controlplane"].map(|name| json!({"name": name, "connection": connection}));
    let egress = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": selections,
    });
    write("egress.json", egress.to_string())?;

    let resources = json!([
        {"group": "admissionregistration.k8s.io", "resources": ["validatingwebhookconfigurations", "mutatingwebhookconfigurations"]},
        {"group": "apiextensions.k8s.io", "resources": ["customresourcedefinitions"]},
        {"group": "apiregistration.k8s.io", "resources": ["apiservices"]},
    ]);
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": [LAB_USER, "system:apiserver"]},
            {"level": "Metadata", "verbs": ["create", "update", "patch"], "resources": resources},
        ],
    });
    write("audit-policy.json", policy.to_string())?;
    let server = format!("https://{STAND_IN_HOST}{AUDIT_PATH}");
    write(
        "audit-webhook.kubeconfig",
        cluster.authority.kubeconfig(&server, "token: none", "default"),
    )
}
