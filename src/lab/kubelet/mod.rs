//! Stands in for the kubelets. No container runs, and never a pod's script.

mod container;
mod environment;
mod exec;
mod faults;
mod logs;
mod mirror_pods;
pub mod node_status;
mod pod;
mod pod_status;
mod pod_worker;
pub mod pods;
mod probes;
mod program;
mod volumes;

use axum::Router;
use axum::routing::{any, get};

use super::cluster::Cluster;

/// The part of a kubelet's API that the lab serves.
pub fn routes(cluster: &'static Cluster) -> Router {
    Router::new()
        .route("/containerLogs/{namespace}/{pod}/{container}", get(logs::serve))
        .route("/exec/{namespace}/{pod}/{container}", any(exec::serve))
        .with_state(cluster)
}
