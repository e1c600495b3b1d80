//! The tests' side of the simulator's hooks.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};

use crate::admission;
use crate::recorder;
use crate::recorder::Recorder;
use crate::truth::RebootRequest;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use upheaval::sim::api::call::Call;
use upheaval::sim::api::reply::Reply;
use upheaval::sim::api::status_error::StatusError;
use upheaval::sim::cluster::SimCluster;
use upheaval::sim::hooks::{Origin, SimEvent, SimHooks};
use upheaval::sim::request_failures::RequestFailure;

#[derive(Default)]
pub struct TestHooks {
    /// Unset where the actors run against a real server.
    pub cluster: OnceLock<Weak<SimCluster>>,
    /// Without one, an endless run does not grow.
    pub recorder: Option<Recorder>,
    pub controls: Mutex<NetworkControls>,
}

#[derive(Default)]
pub struct NetworkControls {
    /// Until when the clients of each name are cut off.
    pub isolated: BTreeMap<String, Instant>,
    pub denial: Option<u16>,
    /// Each verb and resource that the product has no permission for.
    pub forbidden: Vec<(String, String)>,
    pub pins_images: bool,
    /// Credentials that were issued under a lower number are void.
    pub credentials: u64,
    /// Each waits for a request with this verb, and with this text in its path.
    pub planned_faults: Vec<(RequestFailure, String, String)>,
}

impl TestHooks {
    pub fn recording() -> Self {
        Self { recorder: Some(Recorder::default()), ..Self::default() }
    }

    fn cluster(&self) -> Option<Arc<SimCluster>> {
        self.cluster.get()?.upgrade()
    }
}

impl SimHooks for TestHooks {
    fn observe(&self, at: Timestamp, event: SimEvent) {
        match (&self.recorder, event) {
            (Some(recorder), SimEvent::RebootCommand { origin, node, graceful }) => {
                self.cluster().inspect(|cluster| {
                    let request = recorder::fault_request(&cluster.world, origin, node, None);
                    recorder
                        .truth
                        .lock()
                        .reboot_requests
                        .push(RebootRequest { graceful, ..request });
                });
            }
            (Some(recorder), SimEvent::FaultCommand { origin, node }) => {
                let request = self
                    .cluster()
                    .map(|cluster| recorder::fault_request(&cluster.world, origin, node, None));
                recorder.truth.lock().fault_requests.extend(request);
            }
            (Some(recorder), event) => recorder.observe(at, event),
            (None, _) => {}
        }
    }

    fn serve(
        &self,
        call: &Call,
        origin: Origin,
        serve: &dyn Fn(&Call) -> Result<Reply, StatusError>,
    ) -> Result<Reply, StatusError> {
        if let Some(answer) = admission::authorize(&self.controls.lock().forbidden, call) {
            return answer;
        }
        let webhook = self.cluster().filter(|_| self.controls.lock().pins_images);
        let pinned = webhook.and_then(|cluster| admission::with_pinned_images(&cluster, call));
        let serve = &|| serve(pinned.as_ref().unwrap_or(call));
        match self
            .recorder
            .as_ref()
            .filter(|_| call.verb.is_write() && !call.is_dry_run())
            .zip(self.cluster())
        {
            Some((recorder, cluster)) => recorder.serve_write(&cluster, call, origin, serve),
            None => serve(),
        }
    }

    fn is_isolated(&self, client_name: &str) -> bool {
        self.controls.lock().isolated.get(client_name).is_some_and(|until| Instant::now() < *until)
    }

    fn issue_credentials(&self) -> u64 {
        self.controls.lock().credentials
    }

    fn credentials_error(&self, credentials: u64) -> Option<StatusError> {
        let controls = self.controls.lock();
        let expired =
            (credentials < controls.credentials).then(|| StatusError::new(401, "Unauthorized"));
        expired.or(controls.denial.map(|code| StatusError::new(code, "the request was denied")))
    }

    fn fault_for(&self, call: &Call) -> Option<RequestFailure> {
        let planned = &mut self.controls.lock().planned_faults;
        let index = planned.iter().position(|(fault, verb, path)| {
            verb == call.verb.name()
                && call.uri.path().contains(path)
                && fault.applies_to(call.verb)
                && !call.is_dry_run()
        })?;
        Some(planned.remove(index).0)
    }
}
