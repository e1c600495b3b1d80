//! Plays a case: starts the processes, strikes them, and starts them again, as a Deployment would.

use std::io::ErrorKind::{ReadOnlyFilesystem, StorageFull};
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use sim_controls::Sim;
use tokio::time::{Instant, sleep, timeout};
use upheaval::cluster::{ApiRequest, control};
use upheaval::journal::Phase;
use upheaval::journal::storage;
use upheaval::report;
use upheaval::supervisor::{RunContext, RunOutcome};

use super::case::Case;
use super::evidence::{Life, Log, seconds};
use super::incidents::{Blow, Cue, Folder};
use crate::harness::{Bench, Memory, Process};
use crate::shorthand::admin;

const TICK: Duration = Duration::from_millis(250);
const LONGEST_CUE: Duration = Duration::from_secs(90);
const LONGEST_RUN: Duration = Duration::from_hours(12);
const AFTER_A_REFUSAL: Duration = Duration::from_secs(10);
const MOST_REFUSALS: usize = 150;

/// Changes each process before it starts.
pub type Tampering<'a> = &'a dyn Fn(&Sim, &mut RunContext);

/// A pod, with its volume.
struct Slot {
    folder: Memory,
    process: Option<Process>,
    /// Nothing once a process here has given the verdict.
    starts: Option<Instant>,
    /// Applied at the next start, when no task of the killed process can write any more.
    torn: Option<f64>,
    /// With the time at which the trouble began.
    mends: Option<(Instant, f64)>,
}

pub struct Conductor<'a> {
    case: &'a Case,
    bench: &'a Bench,
    tampering: Tampering<'a>,
    slots: Vec<Slot>,
    unpauses: Option<Instant>,
    /// When the phase of the mishap was first seen.
    mishap_cued: Option<Instant>,
    gives_up: Instant,
    log: Log,
}

impl<'a> Conductor<'a> {
    pub async fn play(case: &'a Case, bench: &'a Bench, tampering: Tampering<'a>) -> Log {
        let now = Instant::now();
        let slot = |_| Slot {
            folder: Memory::default(),
            process: None,
            starts: Some(now),
            torn: None,
            mends: None,
        };
        let mut conductor = Self {
            case,
            bench,
            tampering,
            slots: (0..=u8::from(case.standby)).map(slot).collect(),
            unpauses: None,
            mishap_cued: None,
            gives_up: now + LONGEST_RUN,
            log: Log::default(),
        };
        for (cue, blow) in &case.incidents {
            let cued = async {
                match cue {
                    Cue::After(wait) => sleep(*wait).await,
                    Cue::Write(path, wait) => {
                        let write = bench.sim.next_write(|write| write.path.contains(path));
                        let _ = timeout(LONGEST_CUE, write).await;
                        sleep(*wait).await;
                    }
                }
            };
            if conductor.tend_until(cued).await {
                conductor.strike(blow).await;
            }
        }
        conductor.tend_until(std::future::pending()).await;
        let journals = conductor.slots.iter().filter_map(|slot| slot.folder.text(storage::FILE));
        Log { journals: journals.collect(), ..conductor.log }
    }

    fn now(&self) -> f64 {
        seconds(self.bench.sim.now())
    }

    /// False if the run was over first.
    async fn tend_until(&mut self, event: impl Future<Output = ()>) -> bool {
        let mut event = std::pin::pin!(event);
        loop {
            for index in 0..self.slots.len() {
                self.tend(index).await;
            }
            self.tend_mishap();
            self.tend_loss();
            if self.unpauses.take_if(|at| *at <= Instant::now()).is_some() {
                self.switch("pause", None).await;
                let now = self.now();
                self.log.pauses.last_mut().unwrap().end = now;
            }
            if self.slots.iter().all(|slot| slot.starts.is_none())
                || self.log.refusals.len() > MOST_REFUSALS
                || Instant::now() > self.gives_up
            {
                return false;
            }
            if timeout(TICK, &mut event).await.is_ok() {
                return true;
            }
        }
    }

    fn tend_loss(&mut self) {
        let Some(loss) = self.case.loss.filter(|_| self.log.lost.is_none()) else { return };
        let mut processes = self.slots.iter().filter_map(|slot| slot.process.as_ref());
        if processes.any(|it| it.view.with_run(|run| run.phase()) == Some(Phase::Upgrading)) {
            self.bench.sim.cause_unrecorded(&loss.mishap());
            self.log.lost = Some(self.now());
        }
    }

    fn tend_mishap(&mut self) {
        let Some((phase, wait, mishap)) = self.case.mishap.as_ref().filter(|_| !self.log.mishap)
        else {
            return;
        };
        let mut processes = self.slots.iter().filter_map(|slot| slot.process.as_ref());
        if processes.any(|it| it.view.with_run(|run| run.phase()) == Some(*phase))
            && self.mishap_cued.get_or_insert_with(Instant::now).elapsed() >= *wait
        {
            self.bench.sim.cause(mishap);
            self.log.mishap = true;
        }
    }

    async fn tend(&mut self, index: usize) {
        let (now, slot) = (self.now(), &mut self.slots[index]);
        if let Some((_, since)) = slot.mends.take_if(|(at, _)| *at <= Instant::now()) {
            slot.folder.fail_writes(None);
            self.log.disk_troubles.push((index, since..now));
        }
        if let Some(process) = slot.process.take_if(|process| process.has_exited()) {
            let name = process.name.clone();
            slot.starts = match process.outcome().await {
                Ok(RunOutcome::Ran(run) | RunOutcome::Repeated(run)) if run.ended.is_some() => {
                    let files = report::render_files(&run);
                    let (_, text) = files.iter().find(|(name, _)| *name == "report.json").unwrap();
                    self.log.reports.push(serde_json::from_str(text).unwrap());
                    None
                }
                Ok(_) => Some(Instant::now()),
                Err(refusal) => {
                    self.log.refusals.push(format!("{name} at {now:.1}: {refusal:?}"));
                    Some(Instant::now() + AFTER_A_REFUSAL)
                }
            };
            self.life(&name).span.end = now;
        }
        let slot = &mut self.slots[index];
        if slot.process.is_none() && slot.starts.is_some_and(|at| at <= Instant::now()) {
            if let Some(share) = slot.torn.take() {
                slot.folder.cut_power(share);
            }
            let process = self.bench.start_with(&slot.folder, |context| {
                context.run_id = self.case.run_id.then(|| "nightly".to_owned());
                context.drawn_seed += self.case.setup.seed << 8;
                (self.tampering)(&self.bench.sim, context);
            });
            let name = process.name.clone();
            self.log.lives.push(Life {
                name,
                slot: index,
                span: now..f64::INFINITY,
                signalled: None,
            });
            slot.process = Some(process);
        }
    }

    fn life(&mut self, name: &str) -> &mut Life {
        self.log.lives.iter_mut().find(|life| life.name == name).unwrap()
    }

    async fn strike(&mut self, blow: &Blow) {
        let (sim, now) = (&self.bench.sim, self.now());
        let holds = |slot: &Slot| slot.process.as_ref().map(|it| it.view.with_run(|_| ()));
        let index = (0..self.slots.len()).max_by_key(|index| holds(&self.slots[*index])).unwrap();
        let slot = &mut self.slots[index];
        let under_way = slot.process.as_ref().and_then(|process| {
            process.view.with_run(|run| {
                run.ended.is_none().then(|| (run.header.uid.clone(), run.phase()))
            })?
        });
        match (blow, under_way) {
            (Blow::Kill(folder, length), run) => {
                self.restart(index, *folder, *length, run.is_some())
            }
            (Blow::Signal(folder, length), _) => {
                let Some(process) = &slot.process else { return };
                process.stop.request("SIGTERM");
                let exit = async {
                    while !process.has_exited() {
                        sleep(Duration::from_millis(20)).await;
                    }
                };
                let _ = timeout(Duration::from_secs(10), exit).await;
                let unfinished = process.view.with_run(|run| run.ended.is_none()) == Some(true);
                let name = process.name.clone();
                self.life(&name).signalled = Some(now);
                self.restart(index, *folder, *length, unfinished);
            }
            (Blow::Outage { length, silent }, _) => sim.outage(*length, *silent),
            (Blow::Isolate(length), _) => {
                let Some(Process { name, .. }) = &slot.process else { return };
                let isolations = &mut self.log.isolations;
                if !isolations.iter().any(|(other, span)| other == name && span.contains(&now)) {
                    sim.isolate(name, *length);
                    isolations.push((name.clone(), now..now + length.as_secs_f64()));
                }
            }
            (Blow::Accident(node, length), _) => sim.accident(node, *length),
            (Blow::FailDisk { full, length }, _) => {
                slot.folder.fail_writes(Some(if *full { StorageFull } else { ReadOnlyFilesystem }));
                slot.mends.get_or_insert((Instant::now() + *length, now));
            }
            (Blow::ExpireCredentials, _) => {
                sim.expire_credentials();
                self.log.expiries.push(now);
            }
            (Blow::Pause(length), Some((uid, _))) if self.unpauses.is_none() => {
                self.switch("pause", Some(&uid)).await;
                self.unpauses = Some(Instant::now() + *length);
                self.log.pauses.push(now..f64::INFINITY);
            }
            (Blow::Abort, Some((uid, _))) => {
                self.switch("abort", Some(&uid)).await;
                self.log.aborted.get_or_insert(now);
            }
            (Blow::MoveClock(days), _) => {
                sim.move_wall_clock(jiff::SignedDuration::from_hours(24 * days))
            }
            (Blow::Meddle, Some((_, Phase::Upgrading | Phase::RollingBack)))
                if self.case.mishap.is_none() =>
            {
                self.meddle().await;
                self.log.meddled.get_or_insert(now);
            }
            (Blow::Pause(_) | Blow::Abort | Blow::Meddle, _) => {}
        }
    }

    fn restart(&mut self, index: usize, folder: Folder, after: Duration, unfinished: bool) {
        let (now, slot) = (self.now(), &mut self.slots[index]);
        let Some(name) = slot.process.take().map(|process| process.name.clone()) else { return };
        slot.starts = Some(Instant::now() + after);
        match folder {
            Folder::Torn(share) => slot.torn = Some(share),
            // With neither a folder nor a run ID, a process that comes after the end begins a new run.
            Folder::Lost if unfinished || self.case.run_id => {
                (slot.folder, slot.mends) = (Memory::default(), None);
                self.log.folders_lost += 1;
            }
            Folder::Lost | Folder::Kept => {}
        }
        self.log.restarts += 1;
        self.life(&name).span.end = now;
    }

    async fn switch(&self, key: &str, uid: Option<&str>) {
        control::set_control_key(&admin(&self.bench.sim), key, uid).await.unwrap();
    }

    /// Someone else asks for something else.
    async fn meddle(&self) {
        let (path, spec) = match self.case.setup.workloads.first() {
            None => (
                "/apis/config.openshift.io/v1/clusterversions/version".to_owned(),
                json!({"desiredUpdate": {"version": "4.20.9-theirs", "image": ""}}),
            ),
            Some(it) => (
                format!("/apis/apps/v1/namespaces/default/{}s/{}", it.kind.to_lowercase(), it.name),
                json!({"template": {"spec": {"containers": [{"name": "app", "image": "app:theirs"}]}}}),
            ),
        };
        let kind = "application/merge-patch+json";
        let call = ApiRequest::with_body(Method::PATCH, &path, kind, &json!({"spec": spec}));
        admin(&self.bench.sim).call::<Value>(call).await.unwrap();
    }
}
