//! A program's probes. Only its own address is ever dialled.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::container::Container;
use crate::lab::api::{LabApi, items, text};
use crate::lab::network::sockets::dial_loopback;

/// Until the first success. A kubelet also looks sooner than the period then.
const EAGER_PERIOD: Duration = Duration::from_millis(250);

struct Probe<'a> {
    container: &'a Container<'a>,
    spec: &'a Value,
    settings: &'a Value,
}

impl Probe<'_> {
    fn seconds(&self, key: &str) -> Duration {
        Duration::from_secs(self.settings[key].as_u64().unwrap_or_default())
    }

    fn failure_threshold(&self) -> u32 {
        self.settings["failureThreshold"]
            .as_u64()
            .and_then(|count| count.try_into().ok())
            .unwrap_or(3)
    }

    /// A command cannot run here, and passes. A gRPC probe passes once its port is open.
    async fn passes(&self) -> bool {
        let mut actions = ["httpGet", "tcpSocket", "grpc"].into_iter();
        let Some(action) = actions.find_map(|key| self.settings.get(key)) else { return true };
        let named = items(&self.spec["ports"]).iter().find(|port| port["name"] == action["port"]);
        let port = named.map_or(&action["port"], |port| &port["containerPort"]).as_u64();
        let Some(port) = port.and_then(|port| u16::try_from(port).ok()) else { return false };
        let (address, limit) = (self.container.address, self.seconds("timeoutSeconds"));
        let Some(scheme) = action["scheme"].as_str() else {
            return matches!(
                timeout(limit, dial_loopback((address, port).into())).await,
                Ok(Ok(_))
            );
        };
        let url = format!("{}://{address}:{port}", scheme.to_lowercase());
        // A kubelet checks no certificate either.
        let Ok(server) = LabApi::at(&url, |config| config.accept_invalid_certs = true) else {
            return false;
        };
        server.answers(&format!("/{}", text(&action["path"]).trim_start_matches('/')), limit).await
    }

    async fn until_it_passes(&self) {
        while !self.passes().await {
            sleep(EAGER_PERIOD).await;
        }
    }

    async fn until_it_keeps_failing(&self) {
        if self.settings.is_null() {
            return std::future::pending().await;
        }
        let mut failures = 0;
        while failures < self.failure_threshold() {
            sleep(self.seconds("periodSeconds")).await;
            failures = if self.passes().await { 0 } else { failures + 1 };
        }
    }
}

/// Keeps the container's readiness up to date. Returns the name of the probe for which it must be killed.
pub async fn run(container: &Container<'_>, spec: &Value) -> &'static str {
    let [startup, readiness, liveness] = ["startupProbe", "readinessProbe", "livenessProbe"]
        .map(|key| Probe { container, spec, settings: &spec[key] });
    sleep(startup.seconds("initialDelaySeconds")).await;
    let allowed = startup.seconds("periodSeconds").saturating_mul(startup.failure_threshold());
    if timeout(allowed, startup.until_it_passes()).await.is_err() {
        return "startup";
    }
    let keep_ready = async {
        // Without a probe, a program that exits at once would be ready for a moment.
        let delay = if readiness.settings.is_null() {
            container.cluster.spec.pod_start
        } else {
            readiness.seconds("initialDelaySeconds")
        };
        sleep(delay).await;
        loop {
            readiness.until_it_passes().await;
            container.update(|state| state.is_ready = true);
            readiness.until_it_keeps_failing().await;
            container.update(|state| state.is_ready = false);
        }
    };
    let die = async {
        sleep(liveness.seconds("initialDelaySeconds")).await;
        liveness.until_it_keeps_failing().await;
    };
    tokio::select! {
        () = keep_ready => {}
        () = die => {}
    }
    "liveness"
}
