//! What the supervisor lends to the checks' observers.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::time::Instant;

use super::program::ProgramOutput;
use super::session::Session;
use super::{RunContext, helper_program, output};
use crate::checks::{CheckMemory, CheckStore, LiveRound, RoundHost, RoundId, UserTools};
use crate::cluster::objects::{KEY_SECRET, OWN_NAMESPACE};
use crate::cluster::{Api, ApiError, retry_for};
use crate::common::redact::Redacted;
use crate::common::text::truncate_to;
use crate::journal::{Event, ProgramEnd, RoundPlan, check_records};
use crate::targets::{Target, UpgradeScope};

const RETRY_LIMIT: Duration = Duration::from_secs(5 * 60);
/// Of what a program that failed has printed, only the end is searched for its last line.
const SEARCHED_BYTES: usize = 64 << 10;

/// It needs no session, so the preflight has it too.
pub struct CheckTools<'a> {
    pub context: &'a RunContext,
    pub round: u64,
}

#[async_trait]
impl UserTools for CheckTools<'_> {
    fn prometheus(&self) -> Result<(Api, String), String> {
        let RunContext { drill, world, .. } = self.context;
        let settings = drill.prometheus.as_ref().ok_or("no Prometheus is named")?;
        let endpoint = world.prometheus(&settings.to_http_probe(&drill.folder))?;
        Ok((Api::new(endpoint.connector), endpoint.path))
    }

    fn problem_with_program(&self, program: &str) -> Option<String> {
        self.context.world.program_host().why_not_runnable(program, &self.context.drill.folder)
    }

    async fn run_program(
        &self,
        arguments: &[String],
        limit: Duration,
    ) -> Result<Vec<u8>, ProgramEnd> {
        let output = ProgramOutput::keeping_stdout();
        let mut invocation = self.context.invocation(arguments, self.round);
        invocation.output = output.clone();
        helper_program::invoke(self.context, invocation, limit).await.map_err(|mut end| {
            let stdout = output.take_stdout().unwrap_or_default();
            let tail = &stdout[stdout.len().saturating_sub(SEARCHED_BYTES)..];
            let tail = Redacted::new(String::from_utf8_lossy(tail));
            if let Some(line) = tail.lines().rfind(|line| !line.trim().is_empty()) {
                end.detail += &format!(", after printing {:?}", truncate_to(line, 300));
            }
            end
        })
    }
}

#[async_trait]
impl RoundHost for Session {
    fn tools(&self) -> Box<dyn UserTools + '_> {
        Box::new(CheckTools { context: &self.context, round: self.round_number() })
    }

    fn api(&self) -> &Api {
        &self.api
    }

    fn now(&self) -> Timestamp {
        self.context.clock.now()
    }

    fn with_live_round(&self, look: Box<dyn FnOnce(LiveRound) + '_>) {
        self.read(|state| {
            let Some(round) = state.run().current_round() else { return };
            look(LiveRound {
                run: state.run(),
                round,
                snapshot: &state.snapshot,
                is_loaded: state.loaded,
                platform: self.platform,
                now: self.now(),
            });
        });
    }

    fn record(&self, mut events: Vec<Event>) {
        if !events.is_empty() {
            self.with_live_round(Box::new(|live| {
                events.iter_mut().for_each(|event| live.round.name_the_leg(event))
            }));
            Session::record(self, events);
        }
    }

    fn new_client(&self) -> Api {
        Api::new(self.context.world.api())
    }

    fn holds_lease(&self) -> bool {
        Session::holds_lease(self)
    }

    async fn hash_key(&self) -> Result<String, String> {
        let key = self.context.hash_key(&self.api, RETRY_LIMIT).await;
        key.map_err(|error| {
            format!("cannot create or read Secret {OWN_NAMESPACE}/{KEY_SECRET} ({error})")
        })
    }

    fn random_key(&self) -> String {
        self.context.world.generate_hash_key()
    }

    fn upgrade_scope(&self) -> UpgradeScope {
        self.read(|state| {
            let plan = state.run().rounds.last().map(|round| &round.plan);
            self.drill().upgrade_scope(plan.unwrap_or(&RoundPlan::default()))
        })
    }

    fn tracked_health(&self) -> BTreeMap<String, bool> {
        let tracker = self.drill().target.as_deref().and_then(Target::tracker);
        self.read(|state| {
            tracker.map(|tracker| tracker.object_health(&state.snapshot)).unwrap_or_default()
        })
    }

    fn memory(&self, name: &str) -> CheckMemory<'_> {
        let run = self.read(|state| state.run().header.uid.clone());
        let round = RoundId { run, round: self.round_number() };
        CheckMemory { store: self, name: name.to_owned(), round }
    }

    fn write_file(&self, name: &str, text: String) {
        output::write_or_warn(&*self.context.disk, vec![(name.to_owned(), text)]);
    }
}

fn check_memory_path(file: &str) -> String {
    format!(".checks/{file}")
}

#[async_trait]
impl CheckStore for Session {
    fn survives_restart(&self) -> bool {
        self.context.disk.is_resumable()
    }

    fn save_file(&self, file: &str, bytes: Vec<u8>) {
        self.context.disk.replace_in_background(&check_memory_path(file), bytes);
    }

    fn load_file(&self, file: &str) -> Option<Vec<u8>> {
        self.context.disk.read(&check_memory_path(file)).ok()?
    }

    async fn save_in_cluster(&self, name: &str, bytes: &[u8]) -> Result<(), String> {
        for piece in check_records::split_into_pieces(name, bytes)? {
            let write = || async {
                // Without the Lease, a successor may have cleaned up already.
                if !Session::holds_lease(self) {
                    return Err(ApiError::NoAnswer(
                        "the drill's lease has not been renewed".to_owned(),
                    ));
                }
                let replaced = check_records::replace_piece(&self.api, &piece).await;
                if replaced.map_err(ApiError::retry_conflict)? {
                    return Ok(());
                }
                let sent = Instant::now();
                let created = check_records::create_piece(&self.api, &piece).await;
                if let Err(ApiError::NoAnswer(_)) = created {
                    self.update_quietly(|state| state.unanswered_create = Some(sent));
                }
                created.map_err(ApiError::retry_conflict)
            };
            retry_for(RETRY_LIMIT, write).await.map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    async fn load_from_cluster(&self, name: &str) -> Option<Vec<u8>> {
        retry_for(RETRY_LIMIT, || check_records::read_record(&self.api, name)).await.ok()?
    }

    fn may_be_stale(&self) -> bool {
        self.read(|state| state.run().current_round().is_none_or(|round| round.left_its_folder))
    }
}
