//! When the next reboot is due, and of which node.

use std::time::Duration;

use jiff::Timestamp;
use rand::{RngExt, seq::SliceRandom};

use super::candidates;
use crate::{
    config::{Drill, ModeChoice, RebootMode, Reboots},
    drill::{
        chance::Chance,
        objects::Node,
        quorum::{self, Ailment, Hold, Own},
        rounds,
        snapshot::Snapshot,
        state::{Reboot, Round, Run},
        time::{after, between},
    },
};

/// Keeps a round's checkpoint well inside a ConfigMap.
pub const MOST_IN_A_ROUND: u32 = 500;
/// OpenShift's report on etcd's members can be this old.
const ETCD_LAG: Duration = Duration::from_secs(60);

/// How long after a reboot took effect its node can still show as Ready with its old boot ID.
fn longest_silence(mode: RebootMode) -> Duration {
    Duration::from_secs(if mode == RebootMode::Graceful { 600 } else { 60 })
}

#[derive(Clone, Copy)]
pub struct Schedule<'a> {
    pub drill: &'a Drill,
    pub settings: &'a Reboots,
    pub run: &'a Run,
    pub round: &'a Round,
    pub now: Timestamp,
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
            let cooled =
                after(last.requested, self.chance().within("cooldown", index, settings.cooldown));
            free = cooled.max(last.end.as_ref()?.at);
        }
        if !settings.during.is_empty() {
            free = free.max(round.window_opened?);
        }
        Some(after(free, self.chance().within("delay", index, settings.delay)))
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
        match rounds::next_opening(windows, self.now) {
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
        let earlier = self.run.rounds.iter().rev().flat_map(|round| round.reboots.iter().rev());
        let masters = earlier.filter(|reboot| reboot.intent.voter);
        let guarded = quorum::votes(snapshot, node) && !self.settings.allow_quorum_loss;
        let doubtful = masters.clone().find(|reboot| {
            guarded && reboot.intent.node != node.name() && self.may_still_act(reboot, snapshot)
        });
        let unfinished = unfinished.or(doubtful.map(|reboot| reboot.intent.node.as_str()));
        let just_back = masters.take(1).find(|reboot| {
            let end = reboot.end.as_ref().filter(|end| end.value.boot_id_after.is_some());
            !reboot.seen_by_etcd && end.is_some_and(|end| between(end.at, self.now) < ETCD_LAG)
        });
        let own = Own {
            unfinished,
            just_back: just_back.map(|reboot| reboot.intent.node.as_str()),
            allow_quorum_loss: self.settings.allow_quorum_loss,
        };
        quorum::may_reboot(snapshot, &self.round.plan.quorum, own, node)
    }

    /// A short `recoveryTimeout` can run out in the middle of a shutdown. That settles the report, but
    /// must not free a second master.
    fn may_still_act(&self, reboot: &Reboot, snapshot: &Snapshot) -> bool {
        let (intent, settings) = (&reboot.intent, self.settings);
        let timed_out = reboot.end.as_ref().is_some_and(|end| {
            end.value.boot_id_after.is_none()
                && between(reboot.requested, end.at) >= settings.recovery_timeout
        });
        timed_out
            && between(reboot.requested, self.now)
                < settings.start_timeout.saturating_add(longest_silence(intent.mode))
            && snapshot.node(&intent.node).is_none_or(|node| node.boot_id() == intent.boot_id)
    }

    /// Why the reboot in flight must not act, if it has not yet.
    pub fn objection(&self, snapshot: &Snapshot) -> Option<String> {
        let reboot = self.round.reboot_in_flight()?;
        let intent = &reboot.intent;
        if reboot.contested {
            return Some(Hold::NodeUnfit(intent.node.clone(), Ailment::Taken).to_string());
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
        let mut others =
            quorum::unhealthy_voters(snapshot).into_iter().filter(|(name, _)| *name != intent.node);
        let (name, ailment) =
            others.find(|(name, _)| !intent.already_down.iter().any(|known| known == name))?;
        Some(Hold::MasterDown(name.to_owned(), ailment).to_string())
    }
}
