//! Stands between the actors and the API server. An actor whose write is held does nothing more.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Method, Request};
use kube::client::Body;
use serde_json::Value;

use super::until;

/// Whether the write with this path and body must wait.
type Rule = Box<dyn FnMut(&str, &Value) -> bool + Send>;

#[derive(Clone, Default)]
pub struct Gate {
    rule: Arc<Mutex<Option<Rule>>>,
    reached: Arc<AtomicBool>,
}

impl Gate {
    /// Replaces any earlier hold.
    pub fn hold_if(&self, rule: impl FnMut(&str, &Value) -> bool + Send + 'static) {
        let mut current = self.rule.lock().unwrap();
        self.reached.store(false, Ordering::SeqCst);
        *current = Some(Box::new(rule));
    }

    /// Holds the writes whose path has one of these parts.
    pub fn hold(&self, parts: &[&'static str]) {
        let parts = parts.to_vec();
        self.hold_if(move |path, _| parts.iter().any(|part| path.contains(part)));
    }

    /// Holds an upgrade at 61%, which is past a rollback at half and near enough for that to count,
    /// however late it goes out. The upgrade must not be past 27% yet.
    pub fn hold_past_half(&self) {
        self.hold_past_half_and(&[]);
    }

    /// Also holds the writes whose path has one of these parts.
    pub fn hold_past_half_and(&self, parts: &'static [&str]) {
        let (mut has_begun, mut updated) = (false, BTreeSet::new());
        self.hold_if(move |path, body| {
            has_begun |= path.contains(AT_27_PERCENT);
            let is_update = has_begun
                && path.contains("/clusteroperators/")
                && body["status"]["versions"].to_string().contains("4.20.2");
            if is_update && updated.len() < 11 {
                updated.insert(path.to_owned());
            }
            is_update && !updated.contains(path) || parts.iter().any(|part| path.contains(part))
        });
    }

    pub fn open(&self) {
        self.hold(&[]);
    }

    #[track_caller]
    pub fn until_reached(&self) {
        until("an actor is at the gate", || self.reached.load(Ordering::SeqCst));
    }

    fn holds(&self, path: &str, body: &Value) -> bool {
        let mut rule = self.rule.lock().unwrap();
        let held = rule.as_mut().is_some_and(|rule| rule(path, body));
        self.reached.fetch_or(held, Ordering::SeqCst);
        held
    }

    pub(super) fn before(&self, client: kube::Client) -> kube::Client {
        let gate = self.clone();
        let pass = move |request: Request<Body>| {
            let (gate, client) = (gate.clone(), client.clone());
            async move {
                let (head, body) = request.into_parts();
                let bytes = body.collect_bytes().await?;
                let object = serde_json::from_slice(&bytes).unwrap_or_default();
                while head.method != Method::GET && gate.holds(head.uri.path(), &object) {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                client.send(Request::from_parts(head, bytes.into())).await
            }
        };
        kube::Client::new(tower::service_fn(pass), "default")
    }
}

/// Where an upgrade can be held, by the share of the operators that are then updated.
pub const AT_0_PERCENT: &str = "/clusteroperators/config-operator/";
pub const AT_24_PERCENT: &str = "/clusteroperators/baremetal/";
pub const AT_27_PERCENT: &str = "/clusteroperators/authentication/";
pub const AT_91_PERCENT: &str = "/clusteroperators/dns/";
/// Keeps the version operator from answering.
pub const VERSION: &str = "/clusterversions/";
/// Keeps a rebooted node from showing it.
pub const NODES: &str = "/nodes/";
