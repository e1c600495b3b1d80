//! Kubernetes Events and webhooks. Each receiver has a bounded queue of its own, so none can delay the
//! drill or another receiver.

use std::path::Path;
use std::time::Duration;

use http::Method;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::outside_world::Endpoint;
use super::{RunContext, events};
use crate::cluster::objects::Collection;
use crate::cluster::{Api, ApiError, ApiRequest, retry_for};
use crate::common::text::sanitize;
use crate::config::Webhook;
use crate::drill::Drill;
use crate::journal::{JournalEntry, Run};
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

fn spawn_queue<F: Future<Output = ()> + Send>(
    tasks: &mut JoinSet<()>,
    deliver: impl Fn(Value) -> F + Send + 'static,
) -> mpsc::Sender<Value> {
    let (sender, mut receiver) = mpsc::channel(QUEUE_LENGTH);
    tasks.spawn(async move {
        while let Some(message) = receiver.recv().await {
            deliver(message).await;
        }
    });
    sender
}

async fn post_event(api: Api, namespace: &str, event: Value) {
    let call = Collection::EVENTS.within(namespace).create(&event);
    let post = || api.call::<IgnoredAny>(call.clone());
    if let Err(error) = retry_for(EVENT_RETRY_LIMIT, post).await {
        tracing::debug!("an Event was not posted: {}", sanitize(&error.to_string()));
    }
}

async fn post_webhook(api: Api, path: String, variable: String, body: Value) {
    let call = ApiRequest::with_body(Method::POST, &path, "application/json", &body);
    let call = call.on_new_connection();
    // Neither the error's text nor the receiver's is shown: either may hold the URL.
    let why = match retry_for(WEBHOOK_RETRY_LIMIT, || api.open(call.clone())).await {
        Ok(_) => return,
        Err(ApiError::Status { code, .. }) => format!("answered {code}"),
        Err(_) => "could not be reached".to_owned(),
    };
    tracing::warn!("the webhook in {variable} {why}");
}

/// Gives the tasks of a notifier that has been dropped a moment to finish.
pub async fn drain(tasks: &mut JoinSet<()>) {
    let drained = async { while tasks.join_next().await.is_some() {} };
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, drained).await;
}

impl Notifier {
    pub fn open(context: &RunContext, api: &Api, tasks: &mut JoinSet<()>) -> Self {
        let api = api.clone();
        let namespace = context.drill.event_namespace();
        let events = spawn_queue(tasks, move |event| post_event(api.clone(), namespace, event));
        let mut webhooks = Vec::new();
        for notify in &context.drill.notify {
            match context.world.webhook(notify) {
                Ok(None) => {}
                Ok(Some(Endpoint { connector, path })) => {
                    let api = Api::new(connector);
                    let variable = notify.url_from.clone();
                    let post =
                        move |body| post_webhook(api.clone(), path.clone(), variable.clone(), body);
                    webhooks.push((notify.clone(), spawn_queue(tasks, post)));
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
    pub fn post(&self, drill: &Drill, run: &Run, entry: &JournalEntry) {
        if !entry.event.is_essential() {
            return;
        }
        let (_, message) = report::log_line(entry, run);
        let milestone = events::milestone(drill, run, entry, &message);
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
