//! Kubernetes Events and webhooks. Each receiver has a bounded queue of its own, so none can delay the
//! drill or another receiver.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::{sync::mpsc, task::JoinSet};

use super::Launch;
use crate::{
    cluster::{Api, Call, Collection, Error, events, patiently},
    config::{Drill, NotifyFormat},
    drill::{
        state::{Direction, Entry, Event, Run},
        text::plain,
    },
    report,
};

const QUEUE: usize = 64;
const EVENT_PATIENCE: Duration = Duration::from_secs(30);
const WEBHOOK_PATIENCE: Duration = Duration::from_secs(2);

/// Dropping it lets the tasks finish what is queued, and end.
#[derive(Default)]
pub struct Outbox {
    events: Option<mpsc::Sender<Value>>,
    webhooks: Vec<(NotifyFormat, mpsc::Sender<Value>)>,
}

fn queue<F: Future<Output = ()> + Send>(
    tasks: &mut JoinSet<()>,
    deliver: impl Fn(Value) -> F + Send + 'static,
) -> mpsc::Sender<Value> {
    let (sender, mut receiver) = mpsc::channel(QUEUE);
    tasks.spawn(async move {
        while let Some(message) = receiver.recv().await {
            deliver(message).await;
        }
    });
    sender
}

async fn post_event(api: Api, namespace: &str, event: Value) {
    let call = Collection::EVENTS.within(namespace).create(&event);
    if let Err(error) =
        patiently(EVENT_PATIENCE, || api.call::<serde::de::IgnoredAny>(call.clone())).await
    {
        tracing::debug!("an Event was not posted: {}", plain(&error.to_string()));
    }
}

async fn post_webhook(api: Api, call: Call, variable: String) {
    // Neither the error's text nor the receiver's is shown: either may hold the URL.
    let why = match patiently(WEBHOOK_PATIENCE, || api.open(call.clone())).await {
        Ok(_) => return,
        Err(Error::Status { code, .. }) => format!("answered {code}"),
        Err(_) => "could not be reached".to_owned(),
    };
    tracing::warn!("the webhook in {variable} {why}");
}

impl Outbox {
    pub fn open(launch: &Launch, api: &Api, tasks: &mut JoinSet<()>) -> Self {
        let (api, namespace) = (api.clone(), events::namespace(&launch.drill));
        let events = Some(queue(tasks, move |event| post_event(api.clone(), namespace, event)));
        let mut webhooks = Vec::new();
        for notify in &launch.drill.notify {
            match launch.world.webhook(notify) {
                Ok(None) => {}
                Ok(Some(endpoint)) => {
                    let (api, variable) = (Api::new(endpoint.connector), notify.url_from.clone());
                    let call = move |body: Value| {
                        Call::with_body(Method::POST, &endpoint.path, "application/json", &body)
                            .on_new_connection()
                    };
                    webhooks.push((
                        notify.format,
                        queue(tasks, move |body| {
                            post_webhook(api.clone(), call(body), variable.clone())
                        }),
                    ));
                }
                Err(why) => tracing::warn!("no webhook is sent: {why}"),
            }
        }
        Self { events, webhooks }
    }

    /// A full queue drops the message.
    pub fn post(&self, drill: &Drill, run: &Run, entry: &Entry) {
        if !entry.event.is_essential() {
            return;
        }
        let (_, message) = report::log_line(entry, run);
        if let Some((queue, event)) =
            self.events.as_ref().zip(events::milestone(drill, run, entry, &message))
        {
            let _ = queue.try_send(event);
        }
        for (format, queue) in &self.webhooks {
            if let Some(body) = webhook(*format, drill, run, entry, &message) {
                let _ = queue.try_send(body);
            }
        }
    }
}

fn webhook(
    format: NotifyFormat,
    drill: &Drill,
    run: &Run,
    entry: &Entry,
    message: &str,
) -> Option<Value> {
    let (event, verdict) = match &entry.event {
        Event::RoundStarted(_) if run.totals().rounds_ended() == 0 => ("start", None),
        Event::Requested(mark) if mark.direction == Direction::Rollback => ("rollback", None),
        Event::RoundEnded if drill.repeat.is_some() => {
            ("round", Some(run.rounds.last()?.verdict()))
        }
        Event::RunEnded { .. } => ("verdict", Some(run.verdict())),
        _ => return None,
    };
    let (header, message) = (&run.header, plain(message));
    Some(match format {
        NotifyFormat::Json => json!({
            "event": event, "name": header.name, "clusterId": header.cluster_id, "seed": header.seed,
            "round": entry.round, "at": entry.at, "verdict": verdict, "message": message,
        }),
        // Escaped, the text cannot mention anyone.
        NotifyFormat::Slack => {
            let text = format!("upheaval drill {}: {message}", header.name);
            let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            json!({"text": escaped, "mrkdwn": false, "unfurl_links": false})
        }
    })
}
