//! The parts of a simulated cluster.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::actors::world::World;
use super::api::call::Call;
use super::api::reply::CallResult;
use super::api::server::ApiServer;
use super::api::store::{Caller, StaleReplica};
use super::clock::after;
use super::hooks::{Origin, OutageCause, SimEvent};
use super::network::{ConnectionLoss, Network};

pub struct SimCluster {
    pub api: ApiServer,
    pub world: Arc<World>,
    pub network: Mutex<Network>,
}

impl SimCluster {
    /// Serves one of the product's calls, through the hooks.
    pub fn serve(&self, call: &Call, origin: Origin, lag: Option<StaleReplica>) -> CallResult {
        self.world.hooks.serve(call, origin, &|call| self.api.serve(call, Caller::Product, lag))
    }

    /// Makes the API unreachable. In a silent outage, the open connections hang for ever.
    pub fn start_outage(&self, length: Duration, silent: bool) {
        let loss = if silent { ConnectionLoss::Silent } else { ConnectionLoss::Reset };
        self.network.lock().cut_every_connection(loss);
        self.fail_requests(length, loss, OutageCause::Injected);
    }

    pub fn fail_requests(&self, length: Duration, loss: ConnectionLoss, cause: OutageCause) {
        self.network.lock().outages.push((after(length), loss));
        self.world.announce(SimEvent::ApiOutage { length, cause });
    }
}
