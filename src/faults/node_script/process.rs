//! The control plane's processes, which process.sh finds on a node.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::cluster::snapshot::Source;
use crate::health::guard::Footprint;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ControlPlaneProcess {
    Etcd,
    KubeApiserver,
    KubeControllerManager,
    KubeScheduler,
}

impl ControlPlaneProcess {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// An API server may know no etcd member but the one beside it.
    pub fn footprint(self) -> Footprint {
        let api_server = matches!(self, Self::Etcd | Self::KubeApiserver);
        Footprint { etcd_member: self == Self::Etcd, api_server, ..Footprint::WHOLE_NODE }
    }

    /// Its static pods, unless every drill watches them.
    pub fn static_pod_source(self) -> Option<Source> {
        let selector = format!("component={}", self.name());
        (!self.footprint().api_server).then(|| Source::selected_pods("kube-system", &selector))
    }
}
