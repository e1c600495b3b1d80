//! What the actors share, and how they wake each other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use super::hardware::MachineFleet;
use super::releases::{FIRST_VERSION, ReleaseCatalog};
use super::wakeup::Wakeup;
use super::work_queue::WorkQueue;
use crate::sim::clock::SimClock;
use crate::sim::hooks::{SimEvent, SimHooks};
use crate::sim::json::{ConditionEditor, Key};
use crate::sim::kinds::Kind;
use crate::sim::setup::{Flavour, Setup};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChangeTopic {
    Objects(Kind),
    Machines,
    OperatorTargets,
}

pub struct World {
    pub setup: Arc<Setup>,
    pub clock: SimClock,
    pub releases: Mutex<ReleaseCatalog>,
    pub client: kube::Client,
    pub caches: Mutex<BTreeMap<Kind, WatchCache>>,
    pub work_queues: Mutex<Vec<Arc<WorkQueue>>>,
    pub writes_sent: Mutex<u64>,
    pub hardware: Mutex<MachineFleet>,
    pub operator_targets: Mutex<OperatorTargets>,
    pub refused_writes: Mutex<BTreeSet<String>>,
    /// Until this is set, pods start at once.
    pub seeded: Mutex<bool>,
    actors: Vec<Actor>,
    pub hooks: Arc<dyn SimHooks>,
    subscribers: Mutex<Vec<(ChangeTopic, Arc<Notify>)>>,
    any_change: Notify,
}

impl World {
    pub fn new(
        clock: SimClock,
        client: kube::Client,
        setup: Arc<Setup>,
        actors: &[Actor],
        hooks: Arc<dyn SimHooks>,
    ) -> Self {
        Self {
            releases: Mutex::new(ReleaseCatalog::new(&setup.releases)),
            hardware: Mutex::new(MachineFleet::new(&setup, actors.contains(&Actor::Kubelet))),
            setup,
            clock,
            client,
            actors: actors.to_vec(),
            caches: Mutex::default(),
            work_queues: Mutex::default(),
            writes_sent: Mutex::default(),
            operator_targets: Mutex::default(),
            refused_writes: Mutex::default(),
            seeded: Mutex::default(),
            hooks,
            subscribers: Mutex::default(),
            any_change: Notify::new(),
        }
    }

    pub fn is_openshift(&self) -> bool {
        self.setup.flavour == Flavour::OpenShift
    }

    pub fn runs_actor(&self, actor: Actor) -> bool {
        self.actors.contains(&actor)
            && match actor {
                Actor::Kubelet | Actor::Controllers => true,
                Actor::VersionOperator => self.is_openshift(),
                // With a hosted control plane, both are run from elsewhere.
                Actor::MachineConfig | Actor::Etcd => {
                    self.is_openshift()
                        && self.setup.topology.masters > 0
                        && self.runs_actor(Actor::Kubelet)
                }
            }
    }

    pub fn conditions_of<'a>(&self, object: &'a mut Value) -> ConditionEditor<'a> {
        ConditionEditor::new(object, self.clock.timestamp())
    }

    pub fn announce(&self, event: SimEvent) {
        self.hooks.observe(self.clock.now(), event);
    }

    pub fn note_refused_write(&self, message: String) {
        let mut refused_writes = self.refused_writes.lock();
        if refused_writes.len() < 20 {
            refused_writes.insert(message);
        }
        self.any_change.notify_waiters();
    }

    /// Subscribes an actor to these topics, and to the objects of these kinds.
    pub fn wakeup(&self, topics: &[ChangeTopic], kinds: &[Kind]) -> Wakeup {
        let changes = Arc::new(Notify::new());
        let topics = topics.iter().copied().chain(kinds.iter().copied().map(ChangeTopic::Objects));
        self.subscribers.lock().extend(topics.map(|topic| (topic, changes.clone())));
        Wakeup::new(changes)
    }

    /// An object of these kinds is queued when it changes, or something that it owns. All are queued
    /// at first, and when a machine or a Node changes.
    pub fn work_queue(&self, kinds: &[Kind]) -> Arc<WorkQueue> {
        let queue = Arc::new(WorkQueue::new(kinds));
        self.fill_queue(&queue);
        self.work_queues.lock().push(queue.clone());
        queue
    }

    pub fn fill_all_queues(&self) {
        let queues = self.work_queues.lock().clone();
        queues.iter().for_each(|queue| self.fill_queue(queue));
    }

    fn fill_queue(&self, queue: &WorkQueue) {
        for (kind, cache) in
            self.caches.lock().iter().filter(|(kind, _)| queue.kinds.contains(kind))
        {
            cache.objects.keys().for_each(|key| queue.add(*kind, key));
        }
    }

    pub fn wake_subscribers(&self, changed: ChangeTopic) {
        if matches!(changed, ChangeTopic::Machines | ChangeTopic::Objects(Kind::Node)) {
            self.fill_all_queues();
        }
        self.any_change.notify_waiters();
        for (_, changes) in self.subscribers.lock().iter().filter(|(topic, _)| *topic == changed) {
            changes.notify_one();
        }
    }

    pub async fn wait_until(&self, holds: impl Fn() -> bool) {
        loop {
            let changed = self.any_change.notified();
            if holds() {
                return;
            }
            changed.await;
        }
    }
}

#[derive(Default)]
pub struct WatchCache {
    pub objects: BTreeMap<Key, Arc<Value>>,
    pub version: u64,
    /// The objects again, by the UID of their owner.
    pub by_owner: BTreeMap<String, BTreeMap<Key, Arc<Value>>>,
}

/// The last three do nothing unless the flavour is OpenShift.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    /// Machines, with their Nodes and kubelets, and a scheduler.
    Kubelet,
    /// Workloads and disruption budgets. Leave it out only where a real controller manager runs.
    Controllers,
    /// The version operator and the release's operators.
    VersionOperator,
    /// Needs `Kubelet`.
    MachineConfig,
    /// Needs `Kubelet`.
    Etcd,
}

impl Actor {
    pub const ALL: [Actor; 5] =
        [Self::Kubelet, Self::Controllers, Self::VersionOperator, Self::MachineConfig, Self::Etcd];
}

/// The version that each operator is asked for, in place of the manifests of a real release.
#[derive(Default)]
pub struct OperatorTargets {
    pub wanted: BTreeMap<&'static str, String>,
    /// Operators that have yet to report that they are idle at the wanted version.
    pub outstanding: BTreeSet<&'static str>,
    /// Operators that always report `Progressing=True`.
    pub stuck: BTreeSet<String>,
    /// The version that the machine-config operator wants on the nodes.
    pub pools: Option<String>,
}

impl OperatorTargets {
    pub fn wanted(&self, operator: &str) -> &str {
        self.wanted.get(operator).map_or(FIRST_VERSION, String::as_str)
    }
}
