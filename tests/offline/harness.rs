//! Whole drills on the simulated cluster, in a test on tokio's paused clock.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use futures::future::BoxFuture;
use sim_controls::Sim;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use upheaval::cli::simulation;
use upheaval::cli::simulation::SimulatedWorld;
use upheaval::common::clock::Clock;
use upheaval::config::DrillFileError;
use upheaval::drill::Drill;
use upheaval::drill::file::{DrillFileText, FlagOverrides, load};
use upheaval::journal::Run;
use upheaval::journal::storage;
use upheaval::journal::storage::OutputFolder;
use upheaval::sim::setup::{Scenario, Setup};
use upheaval::supervisor;
use upheaval::supervisor::{Consent, RunContext, RunOutcome, RunView, StartRefusal, StopSignal};

/// Of simulated time. A test that waits this long would wait for ever.
const PATIENCE: Duration = Duration::from_hours(12);

/// Fails a wait that would never end.
pub async fn eventually<T>(wait: impl Future<Output = T>) -> T {
    timeout(PATIENCE, wait).await.expect("it never got there")
}

/// A folder in memory. Its clones are the same folder.
#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    files: BTreeMap<String, Vec<u8>>,
    /// How much of the journal would survive a power cut.
    durable: usize,
    failure: Option<ErrorKind>,
    locked_by: Weak<()>,
}

impl Memory {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap()
    }

    pub fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        self.contents().files.get(name).cloned()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.contents().files.get(name).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn put(&self, name: &str, text: &str) {
        self.contents().files.insert(name.to_owned(), text.into());
    }

    pub fn size(&self) -> usize {
        self.contents().files.values().map(Vec::len).sum()
    }

    pub fn report(&self) -> serde_json::Value {
        serde_json::from_str(&self.text("report.json").expect("no report.json")).unwrap()
    }

    /// `StorageFull` lets half of an append through. `None` mends the disk.
    pub fn fail_writes(&self, failure: Option<ErrorKind>) {
        self.contents().failure = failure;
    }

    /// Keeps only this share of what the journal gained since its last sync, whole lines or not.
    pub fn cut_power(&self, share: f64) {
        let Contents { files, durable, .. } = &mut *self.contents();
        if let Some(bytes) = files.get_mut(storage::FILE) {
            bytes.truncate(*durable + ((bytes.len() - *durable) as f64 * share) as usize);
        }
    }
}

/// One process's hold on a folder, and on its lock.
struct Opened(Memory, Arc<()>);

impl OutputFolder for Opened {
    fn describe(&self) -> String {
        "the-folder".to_owned()
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.0.contents().files.get(name).cloned())
    }

    fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let Contents { files, failure, .. } = &mut *self.0.contents();
        let written = match failure {
            None => bytes.len(),
            Some(ErrorKind::StorageFull) => bytes.len() / 2,
            Some(_) => 0,
        };
        files.get_mut(name).ok_or(ErrorKind::NotFound)?.extend(&bytes[..written]);
        failure.map_or(Ok(()), |kind| Err(kind.into()))
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut contents = self.0.contents();
        contents.failure.map_or(Ok(()), Err)?;
        contents.files.insert(name.to_owned(), bytes.to_vec());
        if name == storage::FILE {
            contents.durable = bytes.len();
        }
        Ok(())
    }

    fn sync<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<()>> {
        Box::pin(async move {
            let length = self.0.contents().files.get(name).ok_or(ErrorKind::NotFound)?.len();
            // Long enough for a crash to fall into.
            sleep(Duration::from_millis(5)).await;
            let Contents { files, durable, .. } = &mut *self.0.contents();
            *durable = length.max(*durable).min(files[name].len());
            Ok(())
        })
    }

    fn lock(&self) -> io::Result<bool> {
        let mut contents = self.0.contents();
        if contents.locked_by.strong_count() == 0 {
            contents.locked_by = Arc::downgrade(&self.1);
        }
        Ok(contents.locked_by.ptr_eq(&Arc::downgrade(&self.1)))
    }
}

pub fn parse(text: &str) -> Result<Drill, DrillFileError> {
    load(
        Some(DrillFileText { name: "drill", text, folder: "".as_ref() }),
        &FlagOverrides::default(),
    )
}

/// `body` is a drill file from its fourth line on.
pub fn drill(body: &str) -> Drill {
    parse(&format!("apiVersion: upheaval/v1\nkind: Drill\nname: test\n{body}"))
        .unwrap_or_else(|error| panic!("{error}"))
}

/// A cluster, and the drill that its processes run.
pub struct Bench {
    pub sim: Sim,
    pub drill: Drill,
    started: AtomicU32,
}

impl Bench {
    /// A healthy cluster that has what the drill names, and moves ten times as fast as a real one. To save
    /// time, a drill with neither `checks` nor `skipChecks` goes without the checks that make many calls.
    pub async fn new(body: &str) -> Self {
        Self::with(body, |_| ()).await
    }

    pub async fn with(body: &str, change: impl FnOnce(&mut Setup)) -> Self {
        let mut drill = drill(body);
        if !body.contains("hecks:") {
            drill.checks.retain(|check| !["consistency", "writable"].contains(&check.kind.name));
        }
        let mut setup = simulation::setup_for_drill(&drill, Scenario::Healthy, 1);
        setup.pace = 0.1;
        change(&mut setup);
        Self::on(drill, Sim::start(setup).await)
    }

    pub fn on(drill: Drill, sim: Sim) -> Self {
        Self { sim, drill, started: AtomicU32::new(0) }
    }

    pub fn start(&self, folder: &Memory) -> Process {
        self.start_with(folder, |_| ())
    }

    /// `change` may set `run_id`, another `drill`, `consent`, or a `world` with a layer in it.
    pub fn start_with(&self, folder: &Memory, change: impl FnOnce(&mut RunContext)) -> Process {
        let number = self.started.fetch_add(1, Ordering::Relaxed) + 1;
        let name = format!("p{number}");
        let mut context = RunContext {
            drill: self.drill.clone(),
            world: Arc::new(SimulatedWorld(self.sim.named(&name))),
            disk: Arc::new(Opened(folder.clone(), Arc::default())),
            clock: Clock::new(self.sim.wall_clock()),
            nonce: name.clone(),
            host: format!("host-{number}"),
            drawn_seed: number.into(),
            server: "the simulated cluster".to_owned(),
            simulated: Some("test".to_owned()),
            command: "upheaval run drill.yaml".to_owned(),
            run_id: None,
            only_round: None,
            release_version: "unknown".to_owned(),
            consent: Consent::Given,
            stop: StopSignal::default(),
            view: RunView::default(),
        };
        change(&mut context);
        let (stop, view) = (context.stop.clone(), context.view.clone());
        Process { name, stop, view, task: tokio::spawn(supervisor::run_drill(context)) }
    }
}

/// Dropping it is SIGKILL.
pub struct Process {
    /// In `Truth`, and for `Sim::isolate`.
    pub name: String,
    pub stop: StopSignal,
    pub view: RunView,
    task: JoinHandle<Result<RunOutcome, StartRefusal>>,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Process {
    pub fn has_exited(&self) -> bool {
        self.task.is_finished()
    }

    /// Returns within 50 ms of the moment at which the run is first like this.
    pub async fn until(&self, holds: impl Fn(&Run) -> bool) {
        let wait = async {
            while self.view.with_run(&holds) != Some(true) {
                assert!(
                    !self.has_exited(),
                    "it exited: {:?}",
                    self.view.with_run(Run::verdict_reason)
                );
                sleep(Duration::from_millis(50)).await;
            }
        };
        eventually(wait).await;
    }

    pub async fn outcome(mut self) -> Result<RunOutcome, StartRefusal> {
        timeout(PATIENCE, &mut self.task).await.expect("the process never exited").unwrap()
    }

    /// The run as the process leaves it: ended, interrupted or superseded.
    pub async fn run(self) -> Arc<Run> {
        match self.outcome().await {
            Ok(RunOutcome::Ran(run) | RunOutcome::Repeated(run)) => run,
            Ok(_) => panic!("the process had no part in a run"),
            Err(refusal) => panic!("{refusal:?}"),
        }
    }

    /// The words of an exit with 2 or 3.
    pub async fn refusal(self) -> String {
        match self.outcome().await {
            Err(StartRefusal::Usage(message)) => message,
            Err(StartRefusal::Preflight(problems)) => problems.join("\n"),
            Ok(_) => panic!("the process was not refused"),
        }
    }
}
