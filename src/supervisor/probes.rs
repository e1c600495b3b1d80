//! Samples the probes. Samples overlap, so one that hangs hides nothing.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::{Instant, sleep_until};

use super::{Launch, session::Session};
use crate::{
    cluster::{Api, Call, Collection, Connect, Error},
    config::{Probe, ProbeKind},
    drill::{
        outage,
        samples::{Queue, Sample},
        state::Event,
    },
};

const RESTING_PACE: Duration = Duration::from_secs(1);
const CLOSE_PACE: Duration = Duration::from_millis(100);
/// Enough to keep the close pace while every sample runs into its 5 s deadline.
const MOST_IN_FLIGHT: usize = 64;
/// A timer this late means that the process was not running.
const STALL: Duration = Duration::from_secs(1);
const NOT_RUNNING: &str = "this process was not running";
const BODY_SEARCHED: usize = 1 << 20;

pub struct Prober {
    pub probe: Probe,
    api: Api,
    call: Call,
}

struct Unusable(String);

impl Connect for Unusable {
    fn connect(&self) -> BoxFuture<'_, Result<kube::Client, String>> {
        Box::pin(async { Err(self.0.clone()) })
    }
}

impl Prober {
    /// For a run resumed where the probe's token or CA is missing. That must not keep a rollback back.
    pub fn unusable(probe: &Probe, why: String) -> Self {
        Self { probe: probe.clone(), api: Api::new(Arc::new(Unusable(why))), call: Call::get("/") }
    }

    pub fn new(launch: &Launch, probe: &Probe) -> Result<Self, String> {
        let default_namespace = Collection::NAMESPACES.get("default");
        let (connector, call) = match &probe.kind {
            ProbeKind::ApiNewConnections => {
                (launch.world.api(), default_namespace.on_new_connection())
            }
            ProbeKind::ApiReusedConnections => (launch.world.api(), default_namespace),
            ProbeKind::Http(http) => {
                let site = launch
                    .world
                    .site(http)
                    .map_err(|why| format!("probe {}: {why}", probe.name))?;
                (site.connector, Call::get(site.path).on_new_connection())
            }
        };
        Ok(Self { probe: probe.clone(), api: Api::new(connector), call })
    }

    pub async fn sample(&self) -> Sample {
        let began = Instant::now();
        if let Err(error) = self.api.prepare().await {
            return Sample::Unusable(error.to_string());
        }
        if began.elapsed() > STALL {
            return Sample::Unusable("our credentials were being renewed".to_owned());
        }
        match self.exchange().await {
            Ok(sample) => sample,
            Err(Error::Local(why)) => Sample::Unusable(why),
            Err(error) => Sample::Bad(error.to_string()),
        }
    }

    async fn exchange(&self) -> Result<Sample, Error> {
        let mut reply = self.api.exchange(self.call.clone()).await?;
        let (code, body) = (reply.code, reply.bytes(BODY_SEARCHED).await?);
        let (status, text, as_us) = match &self.probe.kind {
            ProbeKind::Http(it) => {
                (it.expect_status, it.expect_body.as_deref(), it.token_from.is_some())
            }
            _ => (None, None, true),
        };
        let about_us = match code {
            401 if as_us => Some("our credentials were refused"),
            403 if as_us => Some("we were denied"),
            429 => Some("we were rate-limited"),
            _ => None,
        };
        Ok(if let Some(why) = about_us.filter(|_| status != Some(code)) {
            Sample::Unusable(format!("{why} (status {code})"))
        } else if !status.map_or((200..400).contains(&code), |status| status == code) {
            Sample::Bad(format!("status {code}"))
        } else if text.is_some_and(|text| !String::from_utf8_lossy(&body).contains(text)) {
            Sample::Bad("the body lacks the expected text".to_owned())
        } else {
            Sample::Good
        })
    }

    pub async fn run(self, session: Arc<Session>) {
        let (mut in_flight, mut queue) = (FuturesUnordered::new(), Queue::default());
        let (mut last_start, mut stalled_until) = (Instant::now(), Instant::now());
        let sample = async |number| (number, self.sample().await);
        loop {
            let changed = session.changed();
            let close = session.read(|state| {
                state
                    .journal
                    .run()
                    .current()
                    .map(|round| outage::wants_close_watch(round, &self.probe.name))
            });
            if close.is_none() {
                // A kept connection that dies between rounds is no outage of the next.
                self.api.drop_pool();
            }
            let hanging =
                queue.oldest().is_some_and(|(oldest, _)| *oldest + RESTING_PACE <= last_start);
            let pace = close.map(|close| if close || hanging { CLOSE_PACE } else { RESTING_PACE });
            let due = pace
                .filter(|_| in_flight.len() < MOST_IN_FLIGHT)
                .map(|pace| (last_start + pace).max(Instant::now()));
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
                queue.finish(missed, Sample::Unusable(NOT_RUNNING.to_owned()));
            }
            if starts {
                last_start = Instant::now();
                in_flight.push(sample(queue.start((last_start, now))));
            }
            while let Some(((started, at), sample)) = queue.pop() {
                let sample = match sample {
                    Sample::Bad(_) if started + STALL < stalled_until => {
                        Sample::Unusable(NOT_RUNNING.to_owned())
                    }
                    sample => sample,
                };
                self.record(&session, at, &sample);
            }
        }
    }

    fn record(&self, session: &Session, started: jiff::Timestamp, sample: &Sample) {
        let events = session.read(|state| {
            let run = state.journal.run();
            // A sample from before a gap says nothing of the time since.
            let round =
                run.current().filter(|_| run.gaps.last().is_none_or(|gap| gap.to <= started));
            round.map(|round| {
                outage::changes(&session.launch.drill, round, &self.probe, started, sample)
            })
        });
        let Some(events) = events.filter(|events| !events.is_empty()) else { return };
        let unanswered = |event: &Event| matches!(event, Event::OutageBegan { error, observer: false, .. } if !error.starts_with("status"));
        if !matches!(self.probe.kind, ProbeKind::Http(_)) && events.iter().any(unanswered) {
            // The watches may hang on the same dead server.
            session.api.drop_pool();
        }
        session.record(events);
    }
}
