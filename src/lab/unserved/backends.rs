//! How each kind of object is kept from calling a server that is not there, and how that is undone.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::lab::api::{items, text};
use crate::lab::cluster::{Cluster, STAND_IN_SERVICE};
use crate::lab::network::sockets::loopback_address;

/// The name of a webhook's condition, and the annotation that keeps what a redirection replaced.
const MARK: &str = "upheaval.dev/no-program";
/// Of a client configuration. The path and the port stay, since the stand-in answers on any.
const REDIRECTED: [&str; 4] = ["/service/namespace", "/service/name", "/url", "/caBundle"];

/// The parts of a webhook configuration, a CRD or an APIService that matter here. A CRD's schema can be huge.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Caller {
    pub metadata: Value,
    webhooks: Value,
    spec: CallerSpec,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct CallerSpec {
    #[serde(skip_serializing)]
    conversion: Value,
    service: Value,
    ca_bundle: Value,
    #[serde(rename = "insecureSkipTLSVerify", skip_serializing)]
    skips_verification: bool,
}

/// Where calls would go, and whether they do.
#[derive(Debug, Clone, PartialEq)]
pub struct Backend {
    service: [String; 2],
    url: String,
    pub is_called: bool,
}

impl Backend {
    fn new(config: &Value, is_called: bool) -> Self {
        let service = ["namespace", "name"].map(|key| text(&config["service"][key]).to_owned());
        Self { service, url: text(&config["url"]).to_owned(), is_called }
    }

    /// While there is no pod, it stays as it is. So an operator that is down is missed, as in a cluster.
    fn should_be_called(&self, cluster: &Cluster) -> bool {
        if let Ok(url) = self.url.parse::<http::Uri>() {
            let authority =
                format!("{}:{}", url.host().unwrap_or_default(), url.port_u16().unwrap_or(443));
            // A connection on loopback is made or refused at once.
            let listens = |address| std::net::TcpStream::connect(address).is_ok();
            return loopback_address(&authority)
                .is_some_and(|address| self.is_called || listens(address));
        }
        let [namespace, name] = &self.service;
        cluster.registry.has_program(namespace, name).unwrap_or(self.is_called)
    }

    pub fn is_outdated(&self, cluster: &Cluster) -> bool {
        self.should_be_called(cluster) != self.is_called
    }
}

#[derive(Default)]
pub struct Plan {
    /// As they are once the patch is stored.
    pub backends: Vec<Backend>,
    pub merge_patch: Option<Value>,
}

fn set(config: &mut Value, pointer: &str, value: Value) {
    *pointer.split('/').skip(1).fold(config, |inner, key| &mut inner[key]) = value;
}

impl Caller {
    /// `before` is the backends that the object had when it was last read.
    pub fn plan(&self, cluster: &Cluster, before: &[Backend]) -> Plan {
        let conversion = &self.spec.conversion["webhook"]["clientConfig"];
        if self.webhooks.is_array() {
            self.plan_admission(cluster, before)
        } else if conversion.is_object() {
            let place = |config| json!({"conversion": {"webhook": {"clientConfig": config}}});
            // An object that is stored unconverted is damaged for good, so a program gets time to come.
            let is_new_called = !cluster.spec.programs.is_empty();
            self.plan_redirection(cluster, conversion, place, Some(is_new_called))
        } else if self.spec.service.is_object() {
            // The aggregator wants Endpoints, and those may not hold a program's loopback address.
            self.plan_redirection(cluster, &json!(self.spec), |config| config, None)
        } else {
            Plan::default()
        }
    }

    fn plan_admission(&self, cluster: &Cluster, before: &[Backend]) -> Plan {
        let (mut webhooks, mut backends) = (items(&self.webhooks).to_vec(), Vec::new());
        let has_conditions = cluster.spec.oldest_kubernetes().minor >= 28;
        for webhook in &mut webhooks {
            let mut backend = Backend::new(&webhook["clientConfig"], true);
            backend.is_called = before.contains(&backend);
            backend.is_called = backend.should_be_called(cluster);
            if has_conditions {
                let mut conditions = items(&webhook["matchConditions"]).to_vec();
                let was_called = !conditions.iter().any(|condition| condition["name"] == MARK);
                if was_called != backend.is_called {
                    conditions.retain(|condition| condition["name"] != MARK);
                    conditions
                        .extend(was_called.then(|| json!({"name": MARK, "expression": "false"})));
                    webhook["matchConditions"] = conditions.into();
                }
            } else if !backend.is_called {
                webhook["failurePolicy"] = "Ignore".into();
            }
            backends.push(backend);
        }
        let merge_patch =
            (webhooks != items(&self.webhooks)).then(|| json!({"webhooks": webhooks}));
        Plan { backends, merge_patch }
    }

    /// `is_new_called` is `None` for what is never called.
    fn plan_redirection(
        &self,
        cluster: &Cluster,
        stored: &Value,
        place: impl Fn(Value) -> Value,
        is_new_called: Option<bool>,
    ) -> Plan {
        let [namespace, name] = STAND_IN_SERVICE;
        let bundle = (!self.spec.skips_verification).then(|| cluster.authority.bundle());
        let ours = [namespace.into(), name.into(), Value::Null, bundle.into()];
        let kept: Option<Map<String, Value>> =
            serde_json::from_str(text(&self.metadata["annotations"][MARK])).ok();

        // The user may since have written any of these fields again.
        let (mut original, mut redirected) = (stored.clone(), stored.clone());
        let mut replaced = Map::new();
        for (pointer, ours) in REDIRECTED.into_iter().zip(ours) {
            let current = stored.pointer(pointer).cloned().unwrap_or_default();
            let earlier =
                kept.as_ref().and_then(|kept| kept.get(pointer)).filter(|_| current == ours);
            let value = earlier.cloned().unwrap_or(current);
            replaced.insert(pointer.to_owned(), value.clone());
            set(&mut original, pointer, value);
            set(&mut redirected, pointer, ours);
        }
        if original["url"].is_string() {
            original["service"] = Value::Null;
        }
        let mut backend = Backend::new(&original, kept.is_none() && is_new_called == Some(true));
        backend.is_called = is_new_called.is_some() && backend.should_be_called(cluster);
        let (config, keep) =
            if backend.is_called { (original, None) } else { (redirected, Some(replaced)) };
        let is_same = |pointer: &&str| {
            config.pointer(pointer).unwrap_or(&Value::Null)
                == stored.pointer(pointer).unwrap_or(&Value::Null)
        };
        let merge_patch = (keep != kept || !REDIRECTED.iter().all(is_same)).then(|| {
            let keep = keep.map(|keep| Value::Object(keep).to_string());
            json!({"metadata": {"annotations": {MARK: keep}}, "spec": place(config.clone())})
        });
        Plan { backends: Vec::from_iter(is_new_called.map(|_| backend)), merge_patch }
    }
}
