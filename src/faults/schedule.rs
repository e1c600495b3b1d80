//! When a fault is next due, on which node, and whether it is held.

use jiff::Timestamp;
use rand::seq::SliceRandom;

use super::fault::ConfiguredFault;
use super::recent::recent_faults;
use super::schedule_settings::MOST_IN_A_ROUND;
use crate::config::{TimeWindow, next_opening};
use crate::guard::OwnFaults;
use crate::health::topology::Topology;
use crate::hold::Hold;
use crate::objects::Node;
use crate::random::RandomStreams;
use crate::snapshot::Snapshot;
use crate::state::{
    EtcdProblem, FaultIntent, FaultRecord, HealthProblem, NodeProblem, Round, Run, hop_of,
};
use crate::targets::Target;
use crate::{guard, platforms};

/// One of the drill's faults, at one moment of a round.
#[derive(Clone, Copy)]
pub struct FaultSchedule<'a> {
    pub fault: &'a ConfiguredFault,
    pub all_faults: &'a [ConfiguredFault],
    pub target: &'a dyn Target,
    /// `repeat.windows`, which go by the `wall` clock.
    pub windows: &'a [TimeWindow],
    pub run: &'a Run,
    pub round: &'a Round,
    pub now: Timestamp,
    pub wall: Timestamp,
}

impl FaultSchedule<'_> {
    fn random(&self) -> RandomStreams {
        RandomStreams { seed: self.run.header.seed, round: self.round.plan.number }
    }

    fn earlier(&self) -> impl DoubleEndedIterator<Item = &FaultRecord> {
        self.round.faults_of(self.fault.kind.name)
    }

    /// `None` while no fault of this kind is wanted.
    pub fn due(&self) -> Option<Timestamp> {
        let (round, settings, index) = (self.round, &self.fault.schedule, self.earlier().count());
        let at_max = settings.max.is_some_and(|max| index >= max);
        if round.faults_over || round.faults.len() >= MOST_IN_A_ROUND || at_max {
            return None;
        }
        let mut free = round.legs.iter().find_map(|leg| leg.accepted)?;
        if let Some(last) = round.faults.last() {
            let cooldown = self.random().within("cooldown", index, settings.cooldown);
            let cooled =
                self.earlier().next_back().map(|own| self.run.limit(own.requested, cooldown));
            free = last.end.as_ref()?.at.max(cooled.unwrap_or(free));
        }
        if !settings.during.is_empty() {
            free = free.max(*round.open_windows.get(self.fault.kind.name)?);
        }
        Some(self.run.limit(free, self.random().within("delay", index, settings.delay)))
    }

    /// The node that was hit least comes first. Ties follow one shuffle for the run, rotated each round.
    fn candidates_in_order<'s>(&self, snapshot: &'s Snapshot) -> Vec<&'s Node> {
        let mut nodes = self.fault.schedule.candidates(snapshot);
        nodes.shuffle(&mut RandomStreams { round: 0, ..self.random() }.stream("nodes", 0));
        let turn = hop_of(self.round.plan.number, nodes.len());
        nodes.rotate_left(turn);
        nodes.sort_by_cached_key(|node| {
            self.earlier().filter(|it| it.intent.node == node.name()).count()
        });
        nodes
    }

    /// The first candidate that may go down, or why the first of all may not.
    pub fn pick<'s>(&self, snapshot: &'s Snapshot) -> Result<&'s Node, Hold> {
        self.is_permitted()?;
        let mut first_hold = None;
        for node in self.candidates_in_order(snapshot) {
            match self.ask_the_guard(snapshot, node, self.mode(), self.round.fault_in_flight()) {
                Ok(()) => return Ok(node),
                Err(hold) => first_hold.get_or_insert(hold),
            };
        }
        Err(first_hold.unwrap_or(Hold::NoCandidate))
    }

    fn mode(&self) -> &'static str {
        self.fault.action.mode(self.random(), self.earlier().count())
    }

    /// What is recorded before the fault starts, if the guard agrees. `fresh` must have just been read.
    pub fn intent(&self, fresh: &Snapshot, node: &Node) -> Result<FaultIntent, Hold> {
        let (round, mode) = (self.round, self.mode());
        self.is_permitted()?;
        self.ask_the_guard(fresh, node, mode, round.fault_in_flight())?;
        let (uid, ordinal) = (&self.run.header.uid, round.faults.len() + 1);
        let pod = format!("upheaval-{uid}-{}-{ordinal}", round.plan.number);
        let problems = self.control_plane_problems(fresh);
        let down = guard::unhealthy_nodes(&problems);
        Ok(FaultIntent {
            node: node.name().to_owned(),
            mode: mode.to_owned(),
            hits_control_plane: self.hits_the_control_plane(fresh, node, mode),
            boot_id: node.boot_id().to_owned(),
            machine_id: node.status.node_info.machine_id.clone(),
            node_config: platforms::node_config(node).to_owned(),
            based_on: node.metadata.resource_version.clone(),
            pod: self.fault.node_pod().map(|_| pod),
            already_down: down.into_keys().map(str::to_owned).collect(),
        })
    }

    /// For the moment between recording a fault and sending it.
    pub fn is_still_safe(&self, snapshot: &Snapshot, intent: &FaultIntent) -> Result<(), Hold> {
        self.is_permitted()?;
        let node = snapshot.node(&intent.node).ok_or(Hold::NoCandidate)?;
        self.ask_the_guard(snapshot, node, &intent.mode, None)
    }

    fn is_permitted(&self) -> Result<(), Hold> {
        match next_opening(self.windows, self.wall) {
            _ if self.run.paused => Err(Hold::Paused),
            Some(_) => Err(Hold::OutsideWindow),
            None => Ok(()),
        }
    }

    fn ask_the_guard(
        &self,
        snapshot: &Snapshot,
        node: &Node,
        mode: &str,
        in_flight: Option<&FaultRecord>,
    ) -> Result<(), Hold> {
        let inventory = self.round.plan.inventory.as_ref().ok_or_else(|| Hold::Unreadable {
            what: "the cluster's inventory".to_owned(),
            why: "it has not been taken yet".to_owned(),
        })?;
        let allow_quorum_loss = self.fault.schedule.allow_quorum_loss;
        let guarded = self.hits_the_control_plane(snapshot, node, mode) && !allow_quorum_loss;
        let lingering = recent_faults(self.all_faults, self.run, self.now);
        let may_still_act = lingering.iter().find(|it| {
            let same_boot =
                |id: &String| snapshot.node(&it.node).is_none_or(|now| now.boot_id() == id);
            guarded && it.node != node.name() && it.boot_id.as_ref().is_some_and(same_boot)
        });
        let unfinished = in_flight.map(|it| &it.intent.node).or(may_still_act.map(|it| &it.node));
        let changing = self.target.changing_masters(snapshot, &self.round.plan);
        let own = OwnFaults {
            changing: &changing,
            unfinished: unfinished.map(String::as_str),
            just_back: lingering.iter().find(|it| it.boot_id.is_none()).map(|it| it.node.as_str()),
            allow_quorum_loss,
        };
        guard::may_take_down(snapshot, inventory, own, node, self.fault.action.footprint(mode))
    }

    /// A node counts if it votes or runs an API server, or did when the round began.
    fn hits_the_control_plane(&self, snapshot: &Snapshot, node: &Node, mode: &str) -> bool {
        let was_in_it =
            self.round.plan.inventory.iter().any(|it| it.nodes.contains_key(node.name()));
        self.fault.action.footprint(mode).touches_the_control_plane()
            && (was_in_it || Topology::of(snapshot).includes(node.name()))
    }

    fn control_plane_problems(&self, snapshot: &Snapshot) -> Vec<HealthProblem> {
        let inventory = self.round.plan.inventory.as_ref();
        let changing = self.target.changing_masters(snapshot, &self.round.plan);
        inventory.map(|it| guard::problems(snapshot, it, &changing)).unwrap_or_default()
    }

    /// Why the fault in flight must not act, if it has not acted yet.
    pub fn reason_to_withdraw(&self, snapshot: &Snapshot) -> Option<String> {
        let FaultRecord { intent, contested, .. } = self.round.fault_in_flight()?;
        if *contested {
            let updater = snapshot.node(&intent.node).and_then(platforms::updater_of);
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
            *name != intent.node && !intent.already_down.iter().any(|it| it == name)
        });
        if let Some((name, problem)) = down.pop_first() {
            return Some(Hold::MasterDown(name.to_owned(), problem).to_string());
        }
        let restarts_etcd = |it: &_| matches!(it, HealthProblem::Etcd(EtcdProblem::Updating(_)));
        problems.into_iter().find(restarts_etcd).map(|it| it.to_string())
    }
}
