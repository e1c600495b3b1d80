//! Routes a call to the store. Every caller has every permission.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use super::call::Call;
use super::reply::{CallResult, Reply};
use super::status_error::StatusError;
use super::store::{Caller, StaleReplica, Store};
use super::watch::Watch;
use super::{read, write};
use crate::sim::clock::SimClock;
use crate::sim::kinds::{Kind, Verb};
use crate::sim::setup::Setup;

#[derive(Clone)]
pub struct ApiServer {
    pub store: Arc<Mutex<Store>>,
    setup: Arc<Setup>,
}

impl ApiServer {
    pub fn new(setup: Arc<Setup>, clock: SimClock) -> Self {
        Self { store: Arc::new(Mutex::new(Store::new(setup.clone(), clock))), setup }
    }

    pub fn serve(&self, call: &Call, caller: Caller, lag: Option<StaleReplica>) -> CallResult {
        let Some(kind) = call.kind else { return self.serve_without_kind(call) };
        if !self.setup.serves_kind(kind) {
            return Err(StatusError::no_such_path());
        }

        if call.verb == Verb::Watch {
            return Ok(Reply::Watch(Box::new(Watch::open(self.store.clone(), kind, call, lag)?)));
        }
        let mut store = self.store.lock();
        if kind == Kind::Event {
            store.expire_event_objects();
        }
        match call.verb {
            Verb::Get => read::get(&store, kind, call, lag),
            Verb::List | Verb::Watch => read::list(&store, kind, call, lag),
            Verb::Create if call.subresource == "binding" => write::bind_pod(&mut store, call),
            Verb::Create => write::create(&mut store, kind, call, caller),
            Verb::Update => write::replace(&mut store, kind, call, caller),
            Verb::Patch => write::patch(&mut store, kind, call),
            Verb::Delete => write::delete(&mut store, kind, call),
        }
    }

    fn serve_without_kind(&self, call: &Call) -> CallResult {
        match call.uri.path() {
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews" if call.verb.is_write() => {
                Ok(Reply::json(201, &json!({"status": {"allowed": true}})))
            }
            "/apis" => {
                let kinds = Kind::all().filter(|kind| self.setup.serves_kind(*kind));
                let group = |kind: Kind| Some(kind.api_version().split_once('/')?.0);
                let groups: BTreeSet<_> = kinds.filter_map(group).collect();
                let describe = |name| json!({"name": name, "versions": [{"groupVersion": format!("{name}/v1")}]});
                let groups: Vec<_> = groups.into_iter().map(describe).collect();
                Ok(Reply::json(200, &json!({"kind": "APIGroupList", "groups": groups})))
            }

            "/version" => {
                let version = json!({"major": "1", "minor": "33", "gitVersion": "v1.33.5"});
                Ok(Reply::json(200, &version))
            }
            path => self.discovery(path),
        }
    }

    fn discovery(&self, path: &str) -> CallResult {
        let version = path.strip_prefix("/apis/").or(path.strip_prefix("/api/"));
        let kinds = Kind::all()
            .filter(|kind| self.setup.serves_kind(*kind) && Some(kind.api_version()) == version);
        let resource = |kind: Kind| json!({"name": kind.plural(), "kind": kind.name(), "namespaced": kind.is_namespaced(), "verbs": ["list", "patch"]});
        match Vec::from_iter(kinds.map(resource)) {
            resources if resources.is_empty() => Err(StatusError::no_such_path()),
            resources => {
                Ok(Reply::json(200, &json!({"kind": "APIResourceList", "resources": resources})))
            }
        }
    }
}
