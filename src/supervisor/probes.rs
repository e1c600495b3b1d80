//! Samples the probes. Samples overlap, so one that hangs hides nothing.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, sleep_until};

use super::RunContext;
use super::session::Session;
use crate::cluster::objects::Collection;
use crate::cluster::{Api, ApiError, ApiRequest, ApiResult, Connector};
use crate::config::{API_PROBE_NEW, API_PROBE_REUSED, Probe};
use crate::health::probes::outage;
use crate::health::probes::samples::{ProbeSample, SampleQueue};
use crate::journal::Event;

const SLOW_INTERVAL: Duration = Duration::from_secs(1);
const FAST_INTERVAL: Duration = Duration::from_millis(100);
/// Enough to keep the close pace while every sample runs into its 5 s deadline.
const MAX_IN_FLIGHT: usize = 64;
/// A timer this late means that the process was not running.
const STALL: Duration = Duration::from_secs(1);
const NOT_RUNNING: &str = "this process was not running";
const MAX_BODY_BYTES: usize = 1 << 20;

pub struct Prober {
    pub probe: Probe,
    api: Api,
    call: ApiRequest,
}

struct FailingConnector(String);

impl Connector for FailingConnector {
    fn connect(&self) -> BoxFuture<'_, Result<kube::Client, String>> {
        Box::pin(async { Err(self.0.clone()) })
    }
}

impl Prober {
    /// For a run resumed where the probe's token or CA is missing. That must not keep a rollback back.
    pub fn unusable(probe: &Probe, why: String) -> Self {
        let api = Api::new(Arc::new(FailingConnector(why)));
        Self { probe: probe.clone(), api, call: ApiRequest::get("/") }
    }

    pub fn new(context: &RunContext, probe: &Probe) -> Result<Self, String> {
        let default_namespace = Collection::NAMESPACES.get("default");
        let (connector, call) = match probe.name.as_str() {
            API_PROBE_NEW => (context.world.api(), default_namespace.on_new_connection()),
            API_PROBE_REUSED => (context.world.api(), default_namespace),
            _ => {
                let site = context.world.probe_endpoint(probe);
                let site = site.map_err(|why| format!("probe {}: {why}", probe.name))?;
                (site.connector, ApiRequest::get(site.path).on_new_connection())
            }
        };
        Ok(Self { probe: probe.clone(), api: Api::new(connector), call })
    }

    pub async fn sample(&self) -> ProbeSample {
        let began = Instant::now();
        if let Err(error) = self.api.load_credentials().await {
            return ProbeSample::Unusable(error.to_string());
        }
        if began.elapsed() > STALL {
            return ProbeSample::Unusable("our credentials were being renewed".to_owned());
        }
        match self.request_and_judge().await {
            Ok(sample) => sample,
            Err(ApiError::Local(why)) => ProbeSample::Unusable(why),
            Err(error) => ProbeSample::NoAnswer(error.to_string()),
        }
    }

    async fn request_and_judge(&self) -> ApiResult<ProbeSample> {
        let mut reply = self.api.send_any_status(self.call.clone()).await?;
        let code = reply.code;
        let body = reply.bytes(MAX_BODY_BYTES).await?;
        let status = self.probe.expect_status;
        let text = self.probe.expect_body.as_deref();
        let as_us = self.probe.is_api_probe() || self.probe.token_from.is_some();
        let about_us = match code {
            401 if as_us => Some("our credentials were refused"),
            403 if as_us => Some("we were denied"),
            429 => Some("we were rate-limited"),
            _ => None,
        };
        Ok(if let Some(why) = about_us.filter(|_| status != Some(code)) {
            ProbeSample::Unusable(format!("{why} (status {code})"))
        } else if !status.map_or((200..400).contains(&code), |status| status == code) {
            ProbeSample::Bad(format!("status {code}"))
        } else if text.is_some_and(|text| !String::from_utf8_lossy(&body).contains(text)) {
            ProbeSample::Bad("the body lacks the expected text".to_owned())
        } else {
            ProbeSample::Good
        })
    }

    pub async fn keep_sampling(self, session: Arc<Session>) {
        let mut in_flight = FuturesUnordered::new();
        let mut queue = SampleQueue::default();
        let mut last_start = Instant::now();
        let mut stalled_until = Instant::now();
        let sample = async |number| (number, self.sample().await);
        loop {
            let changed = session.next_change();
            let wants_close = |round: &_| outage::needs_fast_sampling(round, &self.probe.name);
            let close = session.read(|state| state.run().current_round().map(wants_close));
            if close.is_none() {
                // A kept connection that dies between rounds is no outage of the next.
                self.api.drop_pool();
            }
            let hanging = queue.oldest().is_some_and(|(at, _)| *at + SLOW_INTERVAL <= last_start);
            let interval =
                close.map(|close| if close || hanging { FAST_INTERVAL } else { SLOW_INTERVAL });
            let interval = interval.filter(|_| in_flight.len() < MAX_IN_FLIGHT);
            let due = interval.map(|interval| (last_start + interval).max(Instant::now()));
            let waited_from = Instant::now();
            let mut starts = false;
            tokio::select! {
                biased;
                Some((number, sample)) = in_flight.next() => queue.finish(number, sample),
                () = sleep_until(due.unwrap_or(waited_from)), if due.is_some() => starts = true,
                () = changed => {}
            }
            let now = session.read(|_| session.now());
            if let Some(due) = due.filter(|due| due.elapsed() > STALL) {
                stalled_until = Instant::now();
                let missed = queue.start((due, now.checked_sub(due.elapsed()).unwrap_or(now)));
                queue.finish(missed, ProbeSample::Unusable(NOT_RUNNING.to_owned()));
            }
            if starts {
                last_start = Instant::now();
                in_flight.push(sample(queue.start((last_start, now))));
            }
            while let Some(((started, at), mut sample)) = queue.pop_finished() {
                let failed = matches!(sample, ProbeSample::Bad(_) | ProbeSample::NoAnswer(_));
                if failed && started + STALL < stalled_until {
                    sample = ProbeSample::Unusable(NOT_RUNNING.to_owned());
                }
                self.record_sample(&session, at, &sample);
            }
        }
    }

    fn record_sample(&self, session: &Session, started: jiff::Timestamp, sample: &ProbeSample) {
        let events = session.read(|state| {
            // A sample that began before a gap says nothing about the time since.
            let after_gap = state.run().gaps.last().is_none_or(|gap| gap.to <= started);
            let round = state.run().current_round().filter(|_| after_gap);
            round.map(|round| outage::events_for_sample(round, &self.probe, started, sample))
        });
        let Some(events) = events.filter(|events| !events.is_empty()) else { return };
        let began = events.iter().any(|event| matches!(event, Event::OutageBegan { .. }));
        if began && self.probe.is_api_probe() && matches!(sample, ProbeSample::NoAnswer(_)) {
            // The watches may hang on the same dead server.
            session.api.drop_pool();
        }
        session.record(events);
    }
}
