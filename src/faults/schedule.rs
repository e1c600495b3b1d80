//! When a fault is next due, on which node, and whether it is held.

use std::time::Duration;

use jiff::Timestamp;
use rand::seq::SliceRandom;

use super::recent::lingering;
use super::recovery::control_plane_containers;
use super::{ConfiguredFault, MOST_IN_A_ROUND, VictimSelector};
use crate::cluster::objects::Pod;
use crate::cluster::snapshot::Snapshot;
use crate::common::random::RandomStreams;
use crate::config::{DurationRange, TimeWindow, next_window_opening, program_name};
use crate::health::guard::{self, Footprint, GuardContext};
use crate::health::hold::Hold;
use crate::health::topology::Topology;
use crate::journal::{
    EtcdProblem, FaultIntent, FaultRecord, HealthProblem, NodeProblem, Round, Run, ScheduledFault,
    VictimPod, hop_index,
};
use crate::platforms;
use crate::platforms::kubeadm::{API_SERVER_PODS, ETCD_PODS};
use crate::targets::Target;

/// One of the drill's faults, at one moment of a round.
#[derive(Clone, Copy)]
pub struct FaultScheduler<'a> {
    pub fault: &'a ConfiguredFault,
    pub all_faults: &'a [ConfiguredFault],
    pub target: Option<&'a dyn Target>,
    /// `repeat.windows`, which go by the `wall` clock.
    pub windows: &'a [TimeWindow],
    pub run: &'a Run,
    pub round: &'a Round,
    pub now: Timestamp,
    pub wall: Timestamp,
}

/// A node, or a pod and the node that it runs on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FaultVictim {
    pub node: String,
    pub pod: Option<String>,
}

impl FaultVictim {
    fn of_node(name: &str) -> Self {
        Self { node: name.to_owned(), pod: None }
    }
}

impl FaultScheduler<'_> {
    fn rng_stream_name(&self, purpose: &str) -> String {
        self.fault.labels().stream_prefix + purpose
    }

    fn draw_duration(&self, purpose: &str, range: DurationRange) -> Duration {
        let stream = self.rng_stream_name(purpose);
        self.rng_streams().duration_within(&stream, self.next_index(), (range.min, range.max))
    }

    fn rng_streams(&self) -> RandomStreams {
        RandomStreams { seed: self.run.header.seed, round: self.round.plan.number }
    }

    fn earlier_occurrences(&self) -> impl DoubleEndedIterator<Item = &FaultRecord> {
        self.round.faults_named(&self.fault.name)
    }

    /// The index of the next one, among the round's faults of this name.
    fn next_index(&self) -> usize {
        self.earlier_occurrences().count()
    }

    /// In a replay, the schedule's next entry, if that is one of this fault.
    fn scheduled_entry(&self) -> Option<&ScheduledFault> {
        let (_, entry) = self.round.next_scheduled_fault()?;
        (entry.name == self.fault.name).then_some(entry)
    }

    fn scheduled_node(&self) -> Option<&str> {
        self.scheduled_entry()?.node.as_deref()
    }

    /// `None` while none is wanted. Other faults do not move it, or a frequent one would put it off for ever.
    pub fn next_due_time(&self) -> Option<Timestamp> {
        let round = self.round;
        let settings = &self.fault.schedule;
        let mut free = round.faults_allowed_since()?;
        if let Some(leg) = &round.fault_goes_first {
            let is_next = round.plan.schedule.is_none() || self.scheduled_entry().is_some();
            let goes_first = is_next && self.fault.goes_first_in(leg.value, round);
            return (goes_first && round.fault_that_goes_first().is_none()).then_some(leg.at);
        }
        if round.plan.schedule.is_some() {
            let point = self.scheduled_entry()?.point;
            let reached =
                round.progress_milestones(point.during)?.time_percent_was_reached(point.at)?;
            return Some(self.run.deadline_after(reached, point.delay_after_percent()));
        }
        let at_max = settings.max.is_some_and(|max| self.next_index() >= max);
        if round.faults.len() >= MOST_IN_A_ROUND || at_max {
            return None;
        }
        if let Some(last) = self.earlier_occurrences().next_back() {
            let cooldown = self.draw_duration("cooldown", settings.cooldown);
            free = free.max(last.end.as_ref()?.at);
            if !self.fault.is_awaited_by_hold(round) {
                free = free.max(self.run.deadline_after(last.requested, cooldown));
            }
        }
        if !settings.during.is_empty() {
            free = free.max(*round.open_windows.get(&self.fault.name)?);
        }
        Some(match settings.starting_point() {
            Some((leg, share)) => {
                free.max(round.progress_milestones(leg)?.time_percent_was_reached(share)?)
            }
            None => self.run.deadline_after(free, self.draw_duration("delay", settings.delay)),
        })
    }

    /// The node that was hit least comes first. Ties follow one shuffle for the run, rotated each round.
    fn candidates_in_order(&self, snapshot: &Snapshot) -> Vec<FaultVictim> {
        let target = self.fault.action.victim_selector();
        let mut pods = target.pods(snapshot);
        if target.wants_updated_pods() {
            let is_new = |pod: &&Pod| {
                self.target.is_some_and(|upgrade| upgrade.is_new_pod(snapshot, self.round, pod))
            };
            pods.retain(is_new);
        }
        pods.shuffle(
            &mut self.rng_streams().stream(&self.rng_stream_name("pods"), self.next_index()),
        );
        pods.sort_by_key(|pod| !pod.summary.ready);
        let mut nodes = target.nodes(snapshot);
        let whole_run = RandomStreams { round: 0, ..self.rng_streams() };
        nodes.shuffle(&mut whole_run.stream(&self.rng_stream_name("nodes"), 0));
        let turn = hop_index(self.round.plan.number, nodes.len());
        nodes.rotate_left(turn);
        nodes.sort_by_cached_key(|node| {
            self.earlier_occurrences().filter(|record| record.intent.node == node.name()).count()
        });
        let pods = pods.into_iter().map(|pod| FaultVictim {
            node: pod.node.clone(),
            pod: Some(pod.metadata.name.clone()),
        });
        let all = pods.chain(nodes.into_iter().map(|node| FaultVictim::of_node(node.name())));
        all.filter(|victim| self.scheduled_node().is_none_or(|node| node == victim.node)).collect()
    }

    /// The first of these that may be hit, or why the first of all may not.
    fn first_allowed_victim(
        &self,
        snapshot: &Snapshot,
        candidates: Vec<FaultVictim>,
    ) -> Result<FaultVictim, Hold> {
        let mut first_hold = None;
        for victim in candidates {
            match self.ask_the_guard(snapshot, &victim, self.mode(), self.round.fault_in_flight()) {
                Ok(()) => return Ok(victim),
                Err(hold) => first_hold.get_or_insert(hold),
            };
        }
        Err(first_hold.unwrap_or(Hold::NoCandidate))
    }

    /// `None` if it is worth asking who leads. `victim_given_leader` then gives the victim.
    pub fn pick_victim(&self, snapshot: &Snapshot) -> Result<Option<FaultVictim>, Hold> {
        self.check_pause_and_window()?;
        let target = self.fault.action.victim_selector();
        if matches!(target, VictimSelector::LeaseHolder(_)) && self.scheduled_node().is_none() {
            return Ok(None);
        }
        let victim = self.first_allowed_victim(snapshot, self.candidates_in_order(snapshot))?;
        Ok((!target.needs_leader_lookup()).then_some(victim))
    }

    pub fn victim_given_leader(
        &self,
        snapshot: &Snapshot,
        leader: &str,
    ) -> Result<FaultVictim, Hold> {
        if self.scheduled_node().is_some() {
            return self.first_allowed_victim(snapshot, self.candidates_in_order(snapshot));
        }
        if self.fault.action.victim_selector() != VictimSelector::EtcdFollower {
            return Ok(FaultVictim::of_node(leader));
        }
        let mut followers = self.candidates_in_order(snapshot);
        followers.retain(|follower| follower.node != leader);
        self.first_allowed_victim(snapshot, followers)
    }

    fn mode(&self) -> &'static str {
        let scheduled = self.scheduled_entry().and_then(|entry| entry.mode.as_deref());
        let known = self.fault.kind.modes.iter().copied().find(|mode| Some(*mode) == scheduled);
        known
            .unwrap_or_else(|| self.fault.action.choose_mode(self.rng_streams(), self.next_index()))
    }

    /// What is recorded before the fault starts, if the guard agrees. `fresh` must have just been read.
    pub fn safe_intent(&self, fresh: &Snapshot, victim: &FaultVictim) -> Result<FaultIntent, Hold> {
        let Self { fault, round, .. } = *self;
        let mode = self.mode();
        self.check_pause_and_window()?;
        self.ask_the_guard(fresh, victim, mode, round.fault_in_flight())?;
        let uid = &self.run.header.uid;
        let ordinal = round.faults.len() + 1;
        let pod = format!("upheaval-{uid}-{}-{ordinal}", round.plan.number);
        let problems = self.control_plane_problems(fresh);
        let down = guard::unhealthy_nodes(&problems);
        let node = fresh.node(&victim.node).cloned().unwrap_or_default();
        if fault.node_pod().is_some() && node.boot_id().is_empty() {
            return Err(Hold::NoBootId(victim.node.clone()));
        }
        let drawn = fault.action.duration().map(|range| self.draw_duration("duration", range));
        let drawn_seconds = drawn.map(|duration| duration.as_secs_f64().round() as u64);
        Ok(FaultIntent {
            kind: fault.kind.name.to_owned(),
            node: victim.node.clone(),
            mode: mode.to_owned(),
            hits_control_plane: self.hits_the_control_plane(fresh, victim, mode),
            is_new_node: node.metadata.creation_timestamp
                > Some(round.to_server_time(round.started)),
            boot_id: node.boot_id().to_owned(),
            machine_id: node.status.node_info.machine_id.clone(),
            node_config: platforms::node_config_name(&node).to_owned(),
            based_on: node.metadata.resource_version.clone(),
            containers: control_plane_containers(fresh, &victim.node).map(str::to_owned).collect(),
            pod: fault.node_pod().map(|_| pod),
            already_down: down.into_keys().map(str::to_owned).collect(),
            seconds: self.scheduled_entry().and_then(|entry| entry.seconds).or(drawn_seconds),
            point: Some(round.schedule_point_at(self.now)),
            scheduled: round.next_scheduled_fault().map(|(index, _)| index),
            victim: self.victim_pod(fresh, victim).map(|pod| VictimPod {
                namespace: pod.metadata.namespace.clone(),
                name: pod.metadata.name.clone(),
                uid: pod.metadata.uid.clone(),
                owner: pod.summary.owner.name.clone(),
                workload: pod.workload_name().to_owned(),
                chosen: fresh.server_time.unwrap_or(self.wall),
                container: pod.container_id.to_string(),
                updated: fault.action.victim_selector().wants_updated_pods(),
            }),
            heal: fault.programs().map(|programs| program_name(programs.heal).to_owned()),
            ..FaultIntent::default()
        })
    }

    /// For the moment between recording a fault and sending it.
    pub fn check_still_safe(&self, snapshot: &Snapshot, intent: &FaultIntent) -> Result<(), Hold> {
        self.check_pause_and_window()?;
        let pod = intent.victim.as_ref().map(|pod| pod.name.clone());
        let victim = FaultVictim { node: intent.node.clone(), pod };
        self.ask_the_guard(snapshot, &victim, &intent.mode, None)
    }

    fn victim_pod<'s>(&self, snapshot: &'s Snapshot, victim: &FaultVictim) -> Option<&'s Pod> {
        snapshot.get(&self.fault.action.victim_selector().watch_source()?, victim.pod.as_ref()?)
    }

    /// `None` for a pod that is no part of the control plane, whose loss leaves its node as it is.
    fn footprint(
        &self,
        snapshot: &Snapshot,
        victim: &FaultVictim,
        mode: &str,
    ) -> Option<Footprint> {
        let is_control_plane = |pod: &Pod| {
            let mut all = snapshot.metadata(&ETCD_PODS).chain(snapshot.metadata(&API_SERVER_PODS));
            all.any(|known| known.uid == pod.metadata.uid)
        };
        let hits_the_node =
            victim.pod.is_none() || self.victim_pod(snapshot, victim).is_some_and(is_control_plane);
        hits_the_node.then(|| self.fault.action.footprint(mode))
    }

    fn check_pause_and_window(&self) -> Result<(), Hold> {
        match next_window_opening(self.windows, self.wall) {
            _ if self.run.paused => Err(Hold::Paused),
            Some(_) => Err(Hold::OutsideWindow),
            None => Ok(()),
        }
    }

    fn ask_the_guard(
        &self,
        snapshot: &Snapshot,
        victim: &FaultVictim,
        mode: &str,
        in_flight: Option<&FaultRecord>,
    ) -> Result<(), Hold> {
        let inventory = self.round.plan.inventory.as_ref().ok_or_else(|| Hold::Unreadable {
            what: "the cluster's inventory".to_owned(),
            why: "it has not been taken yet".to_owned(),
        })?;
        let allow_quorum_loss = self.fault.schedule.allow_quorum_loss;
        let guarded = self.hits_the_control_plane(snapshot, victim, mode) && !allow_quorum_loss;
        let lingering = lingering(self.all_faults, self.run, self.now);
        let may_still_act = lingering.iter().find(|recent| {
            let same_boot =
                |id: &String| snapshot.node(&recent.node).is_none_or(|now| now.boot_id() == id);
            guarded && recent.node != victim.node && recent.boot_id.as_ref().is_some_and(same_boot)
        });
        let unfinished = in_flight.map(|record| record.intent.node.as_str());
        let just_back = lingering.iter().find(|recent| recent.boot_id.is_none());
        let changing = self.masters_being_upgraded(snapshot);
        let own = GuardContext {
            changing: &changing,
            unfinished: unfinished.or(may_still_act.map(|recent| recent.node.as_str())),
            just_back: just_back.map(|recent| recent.node.as_str()),
            allow_quorum_loss,
        };
        guard::check_fault_may_start(snapshot, own)?;
        let Some(footprint) = self.footprint(snapshot, victim, mode) else {
            let pod = self.victim_pod(snapshot, victim).filter(|pod| !pod.summary.terminating);
            let has_process = |pod: &&Pod| !pod.container_id.is_empty();
            let pod = pod.filter(|pod| self.fault.node_pod().is_none() || has_process(pod));
            return pod.map(drop).ok_or(Hold::NoCandidate);
        };
        let node = snapshot.node(&victim.node).ok_or(Hold::NoCandidate)?;
        guard::check_may_go_down(snapshot, inventory, own, node, footprint)
    }

    /// A node counts if it votes or runs an API server, or did when the round began.
    fn hits_the_control_plane(
        &self,
        snapshot: &Snapshot,
        victim: &FaultVictim,
        mode: &str,
    ) -> bool {
        let inventory = self.round.plan.inventory.as_ref();
        let was_in_it = inventory.is_some_and(|before| before.nodes.contains_key(&victim.node));
        self.footprint(snapshot, victim, mode).is_some_and(Footprint::touches_the_control_plane)
            && (was_in_it || Topology::from_snapshot(snapshot).includes(&victim.node))
    }

    fn masters_being_upgraded(&self, snapshot: &Snapshot) -> Vec<String> {
        let Some(tracker) = self.target.and_then(Target::tracker) else { return Vec::new() };
        tracker.masters_being_changed(snapshot, &self.round.plan)
    }

    fn control_plane_problems(&self, snapshot: &Snapshot) -> Vec<HealthProblem> {
        let Some(inventory) = &self.round.plan.inventory else { return Vec::new() };
        guard::control_plane_problems(snapshot, inventory, &self.masters_being_upgraded(snapshot))
    }

    /// Why the fault in flight must not act, or must end early.
    pub fn reason_to_withdraw(&self, snapshot: &Snapshot) -> Option<String> {
        let FaultRecord { intent, contested, .. } = self.round.fault_in_flight()?;
        if *contested {
            let updater = snapshot.node(&intent.node).and_then(platforms::node_update_tool);
            let problem = NodeProblem::Updating(updater.unwrap_or("its platform"));
            return Some(format!("{} {problem}", intent.node));
        }
        if self.run.aborted || self.round.is_cut_short() {
            return Some("the drill is ending".to_owned());
        }
        if self.run.paused {
            return Some(Hold::Paused.to_string());
        }
        if !intent.hits_control_plane || self.fault.schedule.allow_quorum_loss {
            return None;
        }
        let problems = self.control_plane_problems(snapshot);
        let mut down = guard::unhealthy_nodes(&problems);
        down.retain(|name, _| {
            *name != intent.node && !intent.already_down.iter().any(|down| down == name)
        });
        if let Some((name, problem)) = down.pop_first() {
            return Some(Hold::MasterDown(name.to_owned(), problem).to_string());
        }
        let restarts_etcd =
            |problem: &_| matches!(problem, HealthProblem::Etcd(EtcdProblem::Updating(_)));
        problems.into_iter().find(restarts_etcd).map(|problem| problem.to_string())
    }
}
