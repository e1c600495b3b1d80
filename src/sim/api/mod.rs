//! A small Kubernetes API: a store, with reads, watches and writes over it.

mod call;
mod patch;
mod read;
mod selector;
mod store;
mod validate;
mod watch;
mod write;

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::time::Instant;

pub use self::{
    call::{Call, Verb},
    store::Store,
    watch::Watch,
};
use super::{Flavour, Setup, Shared, clock::Clock, json::Json, kinds::Kind};

pub enum Reply {
    Json(u16, Bytes),
    Watch(Box<Watch>),
}

impl Reply {
    pub fn json(code: u16, body: &Value) -> Self {
        Self::Json(code, body.to_string().into())
    }
}

/// An error, as the Status object that a server sends.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    reason: &'static str,
    message: String,
}

impl Refusal {
    pub fn new(code: u16, message: impl Into<String>) -> Self {
        let reason = match code {
            400 => "BadRequest",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "NotFound",
            405 => "MethodNotAllowed",
            409 => "Conflict",
            410 => "Expired",
            415 => "UnsupportedMediaType",
            422 => "Invalid",
            429 => "TooManyRequests",
            503 => "ServiceUnavailable",
            504 => "Timeout",
            _ => "InternalError",
        };
        Self { code, reason, message: message.into() }
    }

    fn no_such_path() -> Self {
        Self::new(404, "the server could not find the requested resource")
    }

    fn not_found(kind: Kind, name: &str) -> Self {
        Self::new(404, format!("{} {name:?} not found", kind.plural()))
    }

    pub fn conflict(kind: Kind, name: &str) -> Self {
        let resource = kind.plural();
        let cause = "the object has been modified";
        Self::new(409, format!("Operation cannot be fulfilled on {resource} {name:?}: {cause}"))
    }

    pub fn status(&self) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": self.code, "reason": self.reason, "message": self.message,
        })
    }
}

/// A replica that stopped at `version`, and catches up at `until`.
#[derive(Clone, Copy)]
pub struct Lag {
    pub version: u64,
    pub until: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// Whoever uses `Sim::client`.
    Product,
    Admin,
}

#[derive(Clone)]
pub struct Api {
    pub store: Arc<Shared<Store>>,
    setup: Arc<Setup>,
}

impl Api {
    pub fn new(setup: Arc<Setup>, clock: Clock) -> Self {
        Self { store: Arc::new(Shared::new(Store::new(&setup, clock))), setup }
    }

    pub fn serve(&self, call: &Call, caller: Caller, lag: Option<Lag>) -> Result<Reply, Refusal> {
        let Some(kind) = call.kind else { return self.serve_other(call, caller) };
        if kind.custom() && self.setup.flavour != Flavour::OpenShift {
            return Err(Refusal::no_such_path());
        }
        if !self.allows(caller, call.verb.name(), kind.plural()) {
            let (verb, resource) = (call.verb.name(), kind.plural());
            let message = format!("{resource} is forbidden: this user cannot {verb} them");
            return Err(Refusal::new(403, message));
        }
        if call.verb == Verb::Watch {
            return Ok(Reply::Watch(Box::new(Watch::open(self.store.clone(), kind, call, lag)?)));
        }
        let mut store = self.store.lock();
        if kind == Kind::Event {
            store.expire_events();
        }
        match call.verb {
            Verb::Get => read::get(&store, kind, call, lag),
            Verb::List | Verb::Watch => read::list(&store, kind, call, lag),
            Verb::Create if call.subresource == "binding" => write::bind(&mut store, call),
            Verb::Create => write::create(&mut store, kind, call, caller),
            Verb::Update => write::replace(&mut store, kind, call, caller),
            Verb::Patch => write::patch(&mut store, kind, call),
            Verb::Delete => write::delete(&mut store, kind, call),
        }
    }

    fn serve_other(&self, call: &Call, caller: Caller) -> Result<Reply, Refusal> {
        match call.uri.path() {
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews" if call.verb.writes() => {
                let asked = &call.body["spec"]["resourceAttributes"];
                let allowed = self.allows(caller, asked["verb"].text(), asked["resource"].text());
                let mut review = call.body.clone();
                review.put("status", json!({"allowed": allowed}));
                Ok(Reply::json(201, &review))
            }
            "/apis" => {
                let served =
                    |kind: &Kind| !kind.custom() || self.setup.flavour == Flavour::OpenShift;
                let versions = Kind::ALL.into_iter().filter(served).map(Kind::api_version);
                let groups: std::collections::BTreeSet<_> =
                    versions.filter_map(|it| Some(it.split_once('/')?.0)).collect();
                let groups: Vec<_> = groups.into_iter().map(|name| json!({"name": name})).collect();
                Ok(Reply::json(200, &json!({"kind": "APIGroupList", "groups": groups})))
            }
            "/version" => {
                let version = json!({"major": "1", "minor": "33", "gitVersion": "v1.33.5"});
                Ok(Reply::json(200, &version))
            }
            _ => Err(Refusal::no_such_path()),
        }
    }

    fn allows(&self, caller: Caller, verb: &str, resource: &str) -> bool {
        caller == Caller::Admin
            || !self.setup.forbidden.iter().any(|denied| denied.0 == verb && denied.1 == resource)
    }
}
