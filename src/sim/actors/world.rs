//! What the actors share, and how they wake each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, MutexGuard},
};

use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use super::{Actor, machines::Hardware, mirror::Mirror, operators::Orders, releases::Releases};
use crate::sim::{Flavour, Setup, Shared, Truth, clock::Clock, kinds::Kind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Objects(Kind),
    Machines,
    Orders,
}

pub struct World {
    pub setup: Arc<Setup>,
    pub clock: Clock,
    pub releases: Shared<Releases>,
    pub(super) client: kube::Client,
    pub(super) mirrors: Shared<BTreeMap<Kind, Mirror>>,
    pub(super) hardware: Shared<Hardware>,
    pub(super) orders: Shared<Orders>,
    pub(super) complaints: Shared<BTreeSet<String>>,
    /// Until this is set, pods start at once.
    pub(super) seeded: Shared<bool>,
    cast: Vec<Actor>,
    logs: Shared<Truth>,
    bells: Shared<Vec<(Topic, Arc<Notify>)>>,
    any_change: Notify,
}

impl World {
    pub(super) fn new(
        clock: Clock,
        client: kube::Client,
        setup: Arc<Setup>,
        cast: &[Actor],
    ) -> Self {
        Self {
            releases: Shared::new(Releases::new(&setup.releases)),
            hardware: Shared::new(Hardware::new(&setup, cast.contains(&Actor::Kubelet))),
            setup,
            clock,
            client,
            cast: cast.to_vec(),
            mirrors: Shared::default(),
            orders: Shared::default(),
            complaints: Shared::default(),
            seeded: Shared::default(),
            logs: Shared::default(),
            bells: Shared::default(),
            any_change: Notify::new(),
        }
    }

    pub(super) fn openshift(&self) -> bool {
        self.setup.flavour == Flavour::OpenShift
    }

    pub(super) fn plays(&self, actor: Actor) -> bool {
        self.cast.contains(&actor)
            && match actor {
                Actor::Kubelet | Actor::Controllers => true,
                Actor::VersionOperator => self.openshift(),
                // With a hosted control plane, both are run from elsewhere.
                Actor::MachineConfig | Actor::Etcd => {
                    self.openshift()
                        && self.setup.topology.masters > 0
                        && self.plays(Actor::Kubelet)
                }
            }
    }

    pub fn logs(&self) -> MutexGuard<'_, Truth> {
        self.logs.lock()
    }

    pub fn record(&self, note: impl FnOnce(&mut Truth)) {
        if self.setup.record_truth {
            note(&mut self.logs());
        }
    }

    pub(super) fn complain(&self, complaint: String) {
        let mut complaints = self.complaints.lock();
        if complaints.len() < 20 {
            complaints.insert(complaint);
        }
        self.any_change.notify_waiters();
    }

    pub fn bell(&self, topics: &[Topic]) -> Bell {
        let bell = Arc::new(Notify::new());
        self.bells.lock().extend(topics.iter().map(|topic| (*topic, bell.clone())));
        Bell(bell)
    }

    pub(super) fn ring(&self, changed: Topic) {
        self.any_change.notify_waiters();
        for (_, bell) in self.bells.lock().iter().filter(|(topic, _)| *topic == changed) {
            bell.notify_one();
        }
    }

    pub(super) async fn until(&self, holds: impl Fn() -> bool) {
        loop {
            let changed = self.any_change.notified();
            if holds() {
                return;
            }
            changed.await;
        }
    }
}

/// Remembers a ring that came while its actor was busy.
pub struct Bell(Arc<Notify>);

impl Bell {
    pub async fn wait(&self, alarm: Option<Instant>) {
        match alarm {
            Some(alarm) => timeout_at(alarm, self.0.notified()).await.unwrap_or_default(),
            None => self.0.notified().await,
        }
    }
}

/// The earliest of the moments that one pass of an actor found still to come.
#[derive(Default)]
pub struct Alarm(pub Option<Instant>);

impl Alarm {
    /// Whether `moment` has come. If not, the actor will be woken for it.
    pub fn passed(&mut self, moment: Instant) -> bool {
        let passed = moment <= Instant::now();
        if !passed {
            self.0 = Some(self.0.map_or(moment, |alarm| alarm.min(moment)));
        }
        passed
    }
}
