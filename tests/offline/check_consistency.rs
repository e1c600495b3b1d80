//! The judge of `consistency`, on histories that a small model of the API makes.

use std::collections::{BTreeSet, VecDeque};

use jiff::Timestamp;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use upheaval::checks::consistency::{CLIENTS, REGISTERS, RegisterCall, RegisterHistory, Version};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    /// The server goes back to before a write that it has acknowledged.
    Restore,
    StaleRead,
    DroppedEvent,
    RepeatedEvent,
    SwappedEvents,
}

/// A version with its resource version.
type Stored = (Version, u64);

#[derive(Clone, Copy)]
struct Swap {
    call: RegisterCall,
    register: usize,
    based_on: u64,
    next: Version,
}

/// Each call begins, takes effect and is answered in three separate steps.
#[derive(Clone, Copy)]
enum Client {
    Idle,
    Reading(RegisterCall, usize),
    HasRead(RegisterCall, usize, Stored),
    Writing(Swap),
    HasWritten(Swap, bool),
}

struct Model {
    dice: ChaCha8Rng,
    now: i64,
    history: RegisterHistory,
    registers: [Stored; REGISTERS],
    /// Each register as it was before its latest acknowledged write.
    superseded: [Option<Stored>; REGISTERS],
    chains: [Vec<Stored>; REGISTERS],
    clients: [Client; CLIENTS],
    late: Vec<Swap>,
    events: VecDeque<(usize, Stored)>,
    flaw: Option<Flaw>,
}

impl Model {
    fn time(&self) -> Timestamp {
        Timestamp::from_millisecond(self.now).unwrap()
    }

    fn commit(&mut self, swap: Swap) -> bool {
        let register = &mut self.registers[swap.register];
        let succeeds = register.1 == swap.based_on;
        if succeeds {
            self.chains[swap.register].push(*register);
            *register = (swap.next, self.now as u64);
            self.events.push_back((swap.register, *register));
        }
        succeeds
    }

    fn step_client(&mut self, client: usize, is_reliable: bool) {
        let (now, is_lost) = (self.time(), !is_reliable && self.dice.random_bool(0.25));
        self.clients[client] = match self.clients[client] {
            Client::Idle => {
                let register = self.dice.random_range(0..REGISTERS);
                let call = self.history.begin_call(client, register, now);
                match self.superseded[register]
                    .filter(|_| self.flaw.take_if(|it| *it == Flaw::StaleRead).is_some())
                {
                    Some(stale) => {
                        self.history.note_read(call, stale.0, now);
                        self.propose(client, register, stale)
                    }
                    None => Client::Reading(call, register),
                }
            }
            Client::Reading(call, register) => {
                Client::HasRead(call, register, self.registers[register])
            }
            Client::HasRead(..) if is_lost => Client::Idle,
            Client::HasRead(call, register, found) => {
                self.history.note_read(call, found.0, now);
                self.propose(client, register, found)
            }
            Client::Writing(swap) if is_lost => {
                self.late.push(swap);
                Client::Idle
            }
            Client::Writing(swap) => Client::HasWritten(swap, self.commit(swap)),
            Client::HasWritten(..) if is_lost => Client::Idle,
            Client::HasWritten(swap, true) => {
                self.history.note_acknowledged(swap.call, swap.next, now);
                self.superseded[swap.register] =
                    self.chains[swap.register].iter().find(|it| it.1 == swap.based_on).copied();
                Client::Idle
            }
            Client::HasWritten(swap, false) => {
                self.history.note_refused(swap.call, swap.next);
                Client::Idle
            }
        };
    }

    fn propose(&mut self, client: usize, register: usize, base: Stored) -> Client {
        let call = self.history.begin_call(client, register, self.time());
        Client::Writing(Swap {
            call,
            register,
            based_on: base.1,
            next: self.history.next_version_to_write(call, base.0),
        })
    }

    fn step_watch(&mut self, is_reliable: bool) {
        if !is_reliable && self.flaw.is_none() && self.dice.random_bool(0.05) {
            self.events.clear();
            for (register, (version, at)) in self.registers.into_iter().enumerate() {
                self.history.note_watch_restart(register, version, &at.to_string());
            }
        }
        if let Some((register, (version, at))) = self.events.pop_front() {
            self.history.note_watch_event(register, version, &at.to_string(), self.time());
        }
    }

    fn run(&mut self, steps: usize, is_reliable: bool) {
        for _ in 0..steps {
            self.now += 1;
            match self.dice.random_range(0..CLIENTS + 2) {
                client @ ..CLIENTS => self.step_client(client, is_reliable),
                CLIENTS => self.step_watch(is_reliable),
                _ if self.late.is_empty() || self.dice.random_bool(0.5) => {}
                _ => {
                    let swap = self.late.swap_remove(self.dice.random_range(0..self.late.len()));
                    self.commit(swap);
                }
            }
        }
    }

    fn plant(&mut self, flaw: Flaw) {
        // With the watch held back, there are two events of one register to tamper with.
        while self.events.iter().filter(|it| it.0 == 0).count() < 2 || self.superseded[0].is_none()
        {
            self.now += 1;
            self.step_client(self.now as usize % CLIENTS, true);
        }
        let of_first = Vec::from_iter((0..self.events.len()).filter(|it| self.events[*it].0 == 0));
        match flaw {
            Flaw::Restore => self.registers[0] = self.superseded[0].unwrap(),
            Flaw::StaleRead => self.flaw = Some(flaw),
            Flaw::DroppedEvent => drop(self.events.remove(of_first[0])),
            Flaw::RepeatedEvent => self.events.insert(of_first[0], self.events[of_first[0]]),
            Flaw::SwappedEvents => self.events.swap(of_first[0], of_first[1]),
        }
    }
}

fn broken_promises(seed: u64, flaw: Option<Flaw>) -> BTreeSet<&'static str> {
    let mut model = Model {
        dice: ChaCha8Rng::seed_from_u64(seed),
        now: 1,
        history: RegisterHistory::default(),
        registers: <_>::default(),
        superseded: <_>::default(),
        chains: <_>::default(),
        clients: [Client::Idle; CLIENTS],
        late: Vec::new(),
        events: VecDeque::new(),
        flaw: None,
    };
    model.run(400, false);
    flaw.into_iter().for_each(|flaw| model.plant(flaw));
    // Lost replies and late writes get the chance to cover a restore up.
    model.run(400, flaw.is_some_and(|it| it != Flaw::Restore));
    model.run(200, true);
    assert!(model.history.writes > 10 && model.history.events > 10);
    model.history.take_anomalies().iter().map(|it| it.broken.id()).collect()
}

#[test]
fn no_legal_history_is_rejected() {
    for seed in 0..1000 {
        assert_eq!(broken_promises(seed, None), BTreeSet::new(), "seed {seed}");
    }
}

#[test]
fn each_planted_anomaly_is_found_by_its_own_check() {
    for seed in 0..300 {
        assert!(
            broken_promises(seed, Some(Flaw::Restore)).contains("writes-survive"),
            "seed {seed}"
        );
        assert_eq!(
            broken_promises(seed, Some(Flaw::StaleRead)),
            ["reads-are-fresh"].into(),
            "seed {seed}"
        );
        for flaw in [Flaw::DroppedEvent, Flaw::RepeatedEvent, Flaw::SwappedEvents] {
            assert_eq!(
                broken_promises(seed, Some(flaw)),
                ["watches-are-complete"].into(),
                "seed {seed}, {flaw:?}"
            );
        }
    }
}
