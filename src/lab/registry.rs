//! Which pods are behind which Service. It takes the place of kube-proxy.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use parking_lot::Mutex;
use serde_json::Value;

use super::api::{items, text};

pub type Labels = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq)]
pub struct Endpoint {
    pub namespace: String,
    pub labels: Labels,
    /// The containers' ports that have names.
    pub ports: BTreeMap<String, u16>,
    pub address: Ipv4Addr,
    pub runs_program: bool,
    pub is_ready: bool,
}

struct Service {
    namespace: String,
    name: String,
    address: String,
    selector: Labels,
    /// Each port's `targetPort`.
    targets: BTreeMap<u64, Value>,
}

impl Service {
    fn selects(&self, pod: &Endpoint) -> bool {
        let has = |(key, value)| pod.labels.get(key) == Some(value);
        pod.namespace == self.namespace
            && !self.selector.is_empty()
            && self.selector.iter().all(has)
    }
}

/// Both maps are by UID.
#[derive(Default)]
pub struct Registry {
    pods: Mutex<BTreeMap<String, Endpoint>>,
    services: Mutex<BTreeMap<String, Service>>,
}

pub fn labels(map: &Value) -> Labels {
    let entries = map.as_object().into_iter().flatten();
    entries.map(|(key, value)| (key.clone(), text(value).to_owned())).collect()
}

impl Registry {
    pub fn set_pod(&self, uid: &str, pod: Option<Endpoint>) {
        match pod {
            Some(pod) => self.pods.lock().insert(uid.to_owned(), pod),
            None => self.pods.lock().remove(uid),
        };
    }

    pub fn set_service(&self, uid: &str, service: Option<&Value>) {
        let Some(service) = service else {
            self.services.lock().remove(uid);
            return;
        };
        let (metadata, spec) = (&service["metadata"], &service["spec"]);
        let target = |port: &Value| Some((port["port"].as_u64()?, port["targetPort"].clone()));
        let service = Service {
            namespace: text(&metadata["namespace"]).to_owned(),
            name: text(&metadata["name"]).to_owned(),
            address: text(&spec["clusterIP"]).to_owned(),
            selector: labels(&spec["selector"]),
            targets: items(&spec["ports"]).iter().filter_map(target).collect(),
        };
        self.services.lock().insert(uid.to_owned(), service);
    }

    /// Whether a pod behind the Service runs a program. `None` while there is no pod at all.
    pub fn has_program(&self, namespace: &str, name: &str) -> Option<bool> {
        let services = self.services.lock();
        let service =
            services.values().find(|known| known.namespace == namespace && known.name == name)?;
        self.pods
            .lock()
            .values()
            .filter(|pod| service.selects(pod))
            .map(|pod| pod.runs_program)
            .max()
    }

    /// Where a call to a Service's `ADDRESS:PORT` goes.
    pub fn program_behind(&self, authority: &str) -> Option<SocketAddr> {
        let (address, port) = authority.rsplit_once(':')?;
        let services = self.services.lock();
        let service = services.values().find(|service| service.address == address)?;
        let target = service.targets.get(&port.parse().ok()?)?;
        let port_of = |pod: &Endpoint| match target {
            Value::String(name) => pod.ports.get(name).copied(),
            number => number.as_u64()?.try_into().ok(),
        };
        let pods = self.pods.lock();
        let ready =
            pods.values().filter(|pod| pod.runs_program && pod.is_ready && service.selects(pod));
        let choices =
            Vec::from_iter(ready.filter_map(|pod| Some((pod.address, port_of(pod)?).into())));
        choices.get(rand::random_range(0..choices.len().max(1))).copied()
    }
}
