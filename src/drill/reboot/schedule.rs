//! When the next reboot is due, and of which node.

use jiff::Timestamp;
use rand::{RngExt, seq::SliceRandom};

use super::{candidates, past::past_reboots};
use crate::{
    config::{Drill, ModeChoice, RebootMode, Reboots},
    drill::{
        chance::Chance,
        health::{self, NodeProblem},
        objects::Node,
        quorum::{self, Hold, Own},
        rounds,
        snapshot::Snapshot,
        state::{Round, Run},
        topology::Topology,
    },
};

/// Keeps a round's checkpoint well inside a ConfigMap.
pub const MOST_IN_A_ROUND: u32 = 500;
#[derive(Clone, Copy)]
pub struct Schedule<'a> {
    pub drill: &'a Drill,
    pub settings: &'a Reboots,
    pub run: &'a Run,
    pub round: &'a Round,
    pub now: Timestamp,
    /// For `repeat.windows`.
    pub wall: Timestamp,
}

impl Schedule<'_> {
    fn chance(&self) -> Chance {
        Chance { seed: self.run.header.seed, round: self.round.plan.number }
    }

    /// Nothing while no reboot is wanted.
    pub fn due(&self) -> Option<Timestamp> {
        let (round, settings, index) = (self.round, self.settings, self.round.reboots.len());
        let most = settings.max.unwrap_or(MOST_IN_A_ROUND).min(MOST_IN_A_ROUND);
        if round.faults_over || u32::try_from(index).ok()? >= most {
            return None;
        }
        let mut free = round.legs.iter().find_map(|leg| leg.accepted)?;
        if let Some(last) = round.reboots.last() {
            let cooled = self
                .run
                .limit(last.requested, self.chance().within("cooldown", index, settings.cooldown));
            free = cooled.max(last.end.as_ref()?.at);
        }
        if !settings.during.is_empty() {
            free = free.max(round.window_opened?);
        }
        Some(self.run.limit(free, self.chance().within("delay", index, settings.delay)))
    }

    pub fn mode(&self) -> RebootMode {
        match self.settings.mode {
            ModeChoice::Always(mode) => mode,
            // In pairs, so that any two reboots in a row from the start try both.
            ModeChoice::Mixed => {
                let index = self.round.reboots.len();
                let force_first: bool = self.chance().stream("mode", index / 2).random();
                if force_first == index.is_multiple_of(2) {
                    RebootMode::Force
                } else {
                    RebootMode::Graceful
                }
            }
        }
    }

    /// Least rebooted first. Ties follow one shuffle for the run, turned by one place each round.
    fn in_turn<'s>(&self, snapshot: &'s Snapshot) -> Vec<&'s Node> {
        let mut nodes = candidates(self.settings, snapshot);
        nodes.shuffle(&mut Chance { round: 0, ..self.chance() }.stream("nodes", 0));
        let turn = rounds::hop_of(self.round.plan.number, nodes.len());
        nodes.rotate_left(turn);
        nodes.sort_by_cached_key(|node| {
            self.round.reboots.iter().filter(|it| it.intent.node == node.name()).count()
        });
        nodes
    }

    /// The first node in turn that may go down, or why the first in turn may not.
    pub fn pick<'s>(&self, snapshot: &'s Snapshot) -> Result<&'s Node, Hold> {
        self.permitted()?;
        let mut first_hold = None;
        for node in self.in_turn(snapshot) {
            match self.guard(snapshot, node) {
                Ok(()) => return Ok(node),
                Err(hold) => first_hold.get_or_insert(hold),
            };
        }
        Err(first_hold.unwrap_or(Hold::NoCandidate))
    }

    pub fn permitted(&self) -> Result<(), Hold> {
        let windows = self.drill.repeat.as_ref().map_or(&[][..], |repeat| &repeat.windows);
        match rounds::next_opening(windows, self.wall) {
            _ if self.run.paused => Err(Hold::Paused),
            Some(_) => Err(Hold::OutsideWindow),
            None => Ok(()),
        }
    }

    pub fn guard(&self, snapshot: &Snapshot, node: &Node) -> Result<(), Hold> {
        let unfinished = self.round.reboot_in_flight().map(|reboot| reboot.intent.node.as_str());
        self.guard_with(snapshot, node, unfinished)
    }

    /// For the moment between recording a reboot and sending it.
    pub fn still_safe(&self, snapshot: &Snapshot, node: &str) -> Result<(), Hold> {
        self.permitted()?;
        self.guard_with(snapshot, snapshot.node(node).ok_or(Hold::NoCandidate)?, None)
    }

    fn guard_with(
        &self,
        snapshot: &Snapshot,
        node: &Node,
        unfinished: Option<&str>,
    ) -> Result<(), Hold> {
        let inventory = self.round.plan.inventory.as_ref().ok_or_else(|| Hold::Unreadable {
            what: "the cluster's inventory".to_owned(),
            why: "it has not been taken yet".to_owned(),
        })?;
        let guarded =
            self.is_of_the_control_plane(snapshot, node) && !self.settings.allow_quorum_loss;
        let past = past_reboots(self.settings, self.run, self.now);
        let may_still_act = past.iter().find(|it| {
            let same_boot =
                |id: &String| snapshot.node(&it.node).is_none_or(|now| now.boot_id() == id);
            guarded && it.node != node.name() && it.boot_id.as_ref().is_some_and(same_boot)
        });
        let own = Own {
            unfinished: unfinished.or(may_still_act.map(|it| it.node.as_str())),
            just_back: past.iter().find(|it| it.boot_id.is_none()).map(|it| it.node.as_str()),
            allow_quorum_loss: self.settings.allow_quorum_loss,
        };
        quorum::may_reboot(snapshot, inventory, own, node)
    }

    /// Whether it votes or runs an API server, or did when the round began.
    pub fn is_of_the_control_plane(&self, snapshot: &Snapshot, node: &Node) -> bool {
        Topology::of(snapshot).includes(node.name())
            || self.round.plan.inventory.iter().any(|it| it.nodes.contains_key(node.name()))
    }

    pub fn control_plane_problems(&self, snapshot: &Snapshot) -> Vec<health::Problem> {
        let inventory = self.round.plan.inventory.iter();
        inventory.flat_map(|inventory| health::of_control_plane(snapshot, inventory)).collect()
    }

    /// Why the reboot in flight must not act, if it has not yet.
    pub fn objection(&self, snapshot: &Snapshot) -> Option<String> {
        let reboot = self.round.reboot_in_flight()?;
        let intent = &reboot.intent;
        if reboot.contested {
            return Some(Hold::NodeUnfit(intent.node.clone(), NodeProblem::Updating).to_string());
        }
        if self.run.aborted || self.round.is_cut_short() {
            return Some("the drill is ending".to_owned());
        }
        if self.run.paused {
            return Some(Hold::Paused.to_string());
        }
        if !intent.voter || self.settings.allow_quorum_loss {
            return None;
        }
        let problems = self.control_plane_problems(snapshot);
        let mut others = quorum::unhealthy_nodes(&problems).into_iter().filter(|(name, _)| {
            *name != intent.node && !intent.already_down.iter().any(|known| known == name)
        });
        let down = others.next().map(|(name, problem)| Hold::MasterDown(name.to_owned(), problem));
        let rolling = problems.iter().find(|it| matches!(it, health::Problem::EtcdUpdating(_)));
        down.map(|hold| hold.to_string()).or(rolling.map(ToString::to_string))
    }
}
