//! What all tasks of the lab's process share.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::addresses::Addresses;
use super::api::{LAB_USER, LabApi};
use super::certificates::{Authority, Identity};
use super::folder::{LabFolder, write_private};
use super::node::Node;
use super::registry::Registry;
use super::{LabResult, LabSpec};
use crate::config::ControlPlaneProcess;

/// The name by which the API servers reach the lab's own HTTP server. No resolver knows it.
pub const STAND_IN_HOST: &str = "upheaval-lab.invalid";
/// The namespace and name of the Service that leads there.
pub const STAND_IN_SERVICE: [&str; 2] = ["kube-system", "upheaval-lab"];
const ADMINISTRATORS: Option<&str> = Some("system:masters");

pub struct Cluster {
    pub spec: LabSpec,
    pub folder: LabFolder,
    pub addresses: Addresses,
    pub authority: Authority,
    /// The masters come first.
    pub nodes: Vec<Node>,
    /// The balancer's.
    pub url: String,
    /// Through the balancer.
    pub api: LabApi,
    /// Of the stand-ins, as a client and as a server.
    pub identity: Identity,
    /// Of each master's etcd member.
    pub members: Vec<Identity>,
    pub registry: Registry,
    /// Limits the stand-ins' writes, so that a thousand pods do not open a thousand connections.
    pub write_slots: Semaphore,
}

fn connect(url: &str, authority: &Authority, identity: &Identity) -> LabResult<LabApi> {
    let [certificate, key] = identity.encoded();
    LabApi::at(url, |config| {
        config.root_cert = Some(vec![authority.der().to_vec()]);
        config.auth_info.client_certificate_data = Some(certificate);
        config.auth_info.client_key_data = Some(key.into());
    })
}

impl Cluster {
    /// Writes the certificates and the kubeconfigs. It starts nothing.
    pub fn prepare(spec: LabSpec, folder: LabFolder, balancer: SocketAddr) -> LabResult<Self> {
        let addresses = Addresses::claim()?;
        let masters = (0..spec.masters).map(|index| (format!("master-{index}"), &*spec.processes));
        let workers = (0..spec.workers).map(|index| (format!("worker-{index}"), &[][..]));
        let nodes = masters.chain(workers).zip(0..=u8::MAX);
        let nodes =
            Vec::from_iter(nodes.map(|((name, processes), index)| {
                Node::new(name, addresses.node(index), processes)
            }));
        let masters = &nodes[..spec.masters];

        let authority = Authority::create(&folder)?;
        let local = ["127.0.0.1", "localhost"].map(str::to_owned);
        let hosts = masters.iter().map(|node| node.address.to_string()).chain(local.clone());
        let hosts = hosts.chain(["kubernetes.default.svc".to_owned()]).collect();
        authority.issue("server", "kube-apiserver", None, hosts)?;
        authority.issue("front-proxy", "front-proxy-client", None, Vec::new())?;
        let member = |node: &Node| {
            let name = format!("etcd-{}", node.name);
            let hosts = [node.address.to_string()].into_iter().chain(local.clone()).collect();
            authority.issue(&name, &name, None, hosts)
        };
        let members = masters.iter().map(member).collect::<LabResult<_>>()?;
        for process in
            [ControlPlaneProcess::KubeControllerManager, ControlPlaneProcess::KubeScheduler]
        {
            let name = process.name();
            let user = authority.issue(name, &format!("system:{name}"), None, Vec::new())?;
            for node in masters {
                // As with kubeadm, each uses the API server beside it.
                let server = addresses.url(node.address, ControlPlaneProcess::KubeApiserver);
                let file = folder.node(&node.name).join(format!("{name}.kubeconfig"));
                write_private(&file, authority.kubeconfig(&server, &user.credential(), "default"))?;
            }
        }
        let url = format!("https://{balancer}");
        let admin = authority.issue("admin", "admin", ADMINISTRATORS, Vec::new())?;
        write_private(
            &folder.kubeconfig(),
            authority.kubeconfig(&url, &admin.credential(), "default"),
        )?;
        let [namespace, service] = STAND_IN_SERVICE;
        let hosts = vec![STAND_IN_HOST.to_owned(), format!("{service}.{namespace}.svc")];
        let identity = authority.issue(LAB_USER, LAB_USER, ADMINISTRATORS, hosts)?;
        let api = connect(&url, &authority, &identity)?;
        let write_slots = Semaphore::new(8);
        Ok(Self {
            spec,
            folder,
            addresses,
            authority,
            nodes,
            url,
            api,
            identity,
            members,
            registry: Registry::default(),
            write_slots,
        })
    }

    pub fn is_a_master_faulted(&self) -> bool {
        self.masters().iter().any(|master| master.state().is_faulted())
    }

    pub fn masters(&self) -> &[Node] {
        &self.nodes[..self.spec.masters]
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.name == name)
    }

    /// A client for one process of one master.
    pub fn connect_to(&self, node: &Node, process: ControlPlaneProcess) -> LabResult<LabApi> {
        connect(&self.addresses.url(node.address, process), &self.authority, &self.identity)
    }

    /// Waits for something that spans nodes. An error of `holds` ends the wait.
    pub async fn until(&self, mut holds: impl FnMut() -> LabResult<bool>) -> LabResult {
        while !holds()? {
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }
}
