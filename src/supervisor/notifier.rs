//! Kubernetes Events and webhooks. Each receiver has a bounded queue of its own, so none can delay the
//! drill or another receiver.

use std::path::Path;
use std::time::Duration;

use http::Method;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::RunContext;
use super::outside_world::Endpoint;
use crate::cluster::events::{OUR_LEASE, event_json};
use crate::cluster::objects::Collection;
use crate::cluster::{Api, ApiError, ApiRequest, retry_for};
use crate::common::text::sanitize;
use crate::config::Webhook;
use crate::drill::Drill;
use crate::journal::{Direction, Event, FaultEvent, FaultOutcome, JournalEntry, Run, Verdict};
use crate::report;

const QUEUE_LENGTH: usize = 64;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
const EVENT_RETRY_LIMIT: Duration = Duration::from_secs(30);
const WEBHOOK_RETRY_LIMIT: Duration = Duration::from_secs(2);

/// Dropping it lets the tasks finish what is queued, and end.
#[derive(Default)]
pub struct Notifier {
    events: Option<mpsc::Sender<Value>>,
    webhooks: Vec<(Webhook, mpsc::Sender<Value>)>,
    /// `HOST:PATH` of report.html.
    report: String,
}

/// The Event for this entry, if it is a milestone. Its name is fixed, so a retry adds no copy.
fn milestone_event(drill: &Drill, run: &Run, entry: &JournalEntry, message: &str) -> Option<Value> {
    let (reason, warning) = match &entry.event {
        Event::Fault { name, step: FaultEvent::Ended(end) } => {
            let fault = drill.faults.iter().find(|fault| fault.name == *name)?;
            (fault.action.event_reason(), end.outcome != FaultOutcome::Confirmed)
        }
        _ if drill.duration.is_some() => return None,
        Event::Requested(request) if request.direction == Direction::Upgrade => {
            ("UpgradeStarted", false)
        }
        Event::Requested(request) if request.direction == Direction::Rollback => {
            ("UpgradeRollback", false)
        }
        Event::Reached => ("UpgradeVersion", false),
        Event::RoundEnded if run.rounds.last()?.verdict() == Verdict::Fail => {
            ("UpgradeFailed", true)
        }
        Event::RoundEnded => ("UpgradeComplete", false),
        _ => return None,
    };
    let name = format!("upheaval-{}.{}-{}", run.header.uid, entry.at.as_millisecond(), entry.seq);
    let subject = drill.event_subject().unwrap_or(OUR_LEASE);
    Some(event_json(subject, &name, reason, warning, message, entry.at))
}

async fn post_events(api: Api, namespace: &str, mut queue: mpsc::Receiver<Value>) {
    while let Some(event) = queue.recv().await {
        let call = Collection::EVENTS.within(namespace).create(&event);
        let post = || api.call::<IgnoredAny>(call.clone());
        if let Err(error) = retry_for(EVENT_RETRY_LIMIT, post).await {
            tracing::debug!("an Event was not posted: {}", sanitize(&error.to_string()));
        }
    }
}

async fn post_webhooks(endpoint: Endpoint, variable: String, mut queue: mpsc::Receiver<Value>) {
    let api = Api::new(endpoint.connector);
    while let Some(body) = queue.recv().await {
        let call = ApiRequest::with_body(Method::POST, &endpoint.path, "application/json", &body);
        let call = call.on_new_connection();
        // Neither the error's text nor the receiver's is shown: either may hold the URL.
        let why = match retry_for(WEBHOOK_RETRY_LIMIT, || api.open_checked(call.clone())).await {
            Ok(_) => continue,
            Err(ApiError::Status { code, .. }) => format!("answered {code}"),
            Err(_) => "could not be reached".to_owned(),
        };
        tracing::warn!("the webhook in {variable} {why}");
    }
}

/// Gives the tasks of a notifier that has been dropped a moment to finish.
pub async fn wait_for_queued_posts(tasks: &mut JoinSet<()>) {
    let drained = async { while tasks.join_next().await.is_some() {} };
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, drained).await;
}

impl Notifier {
    pub fn start(context: &RunContext, api: &Api, tasks: &mut JoinSet<()>) -> Self {
        let (events, queue) = mpsc::channel(QUEUE_LENGTH);
        tasks.spawn(post_events(api.clone(), context.drill.event_namespace(), queue));
        let mut webhooks = Vec::new();
        for notify in &context.drill.notify {
            match context.world.webhook(notify) {
                Ok(None) => {}
                Ok(Some(endpoint)) => {
                    let (sender, queue) = mpsc::channel(QUEUE_LENGTH);
                    tasks.spawn(post_webhooks(endpoint, notify.url_from.clone(), queue));
                    webhooks.push((notify.clone(), sender));
                }
                Err(why) => tracing::warn!("no webhook is sent: {why}"),
            }
        }
        let page = Path::new(&context.disk.describe()).join("report.html");
        let report =
            format!("{}:{}", context.host, std::path::absolute(&page).unwrap_or(page).display());
        Self { events: Some(events), webhooks, report }
    }

    /// A full queue drops the message.
    pub fn notify(&self, drill: &Drill, run: &Run, entry: &JournalEntry) {
        if !entry.event.is_needed_for_resume() {
            return;
        }
        let (_, message) = report::log_line(entry, run);
        let milestone = milestone_event(drill, run, entry, &message);
        if let Some((queue, event)) = self.events.as_ref().zip(milestone) {
            let _ = queue.try_send(event);
        }
        for (receiver, queue) in &self.webhooks {
            for body in report::webhook_bodies(receiver, drill, run, entry, &message, &self.report)
            {
                let _ = queue.try_send(body);
            }
        }
    }
}
