//! No planted secret gets past the redaction, nor past the code that reads a server's errors.

use std::convert::Infallible;
use std::sync::Arc;

use futures::future::BoxFuture;
use kube::client::Body;
use serde_json::{Value, json};
use upheaval::cluster::exec::{self, PodCommand};
use upheaval::cluster::objects::FailedCreateEvent;
use upheaval::cluster::snapshot::Source;
use upheaval::cluster::watch::{self, SourceUpdate};
use upheaval::cluster::{Api, ApiRequest, Connector};
use upheaval::common::redact::{self, Redacted};

use crate::planted_secrets::Planter;

#[test]
fn no_spelling_of_a_secret_survives_also_in_a_text_that_is_quoted_or_cut() {
    for seed in 0..300 {
        let mut planter = Planter::new(seed);
        for value in [planter.value("a known value"), planter.lines("known lines")] {
            redact::remember(planter.known(value));
        }
        let text = planter.text("text");
        let quoted = json!(text).to_string();
        let outputs = [
            Redacted::new(&text),
            Redacted::new(quoted),
            Redacted::shortened(&text, 20 + seed as usize),
        ];
        planter.assert_all_hidden(&outputs.map(String::from).join("\n"));
    }
}

fn server(code: u16, body: String) -> Api {
    Api::new(Arc::new(move || {
        let body = body.clone();
        let answer = move |_| {
            let response =
                http::Response::builder().status(code).body(Body::from(body.clone().into_bytes()));
            async { Ok::<_, Infallible>(response.unwrap()) }
        };
        kube::Client::new(tower::service_fn(answer), "default")
    }))
}

struct Unusable(String);

impl Connector for Unusable {
    fn connect(&self) -> BoxFuture<'_, Result<kube::Client, String>> {
        Box::pin(async { Err(self.0.clone()) })
    }
}

async fn error_of(api: Api) -> String {
    api.call::<Vec<Value>>(ApiRequest::get("/")).await.unwrap_err().to_string()
}

async fn error_of_watch(api: Api) -> String {
    let (sender, mut errors) = tokio::sync::mpsc::unbounded_channel();
    let sink = |update| {
        if let SourceUpdate::Failed(error) = update {
            sender.send(error.to_string()).unwrap();
        }
        Ok(())
    };
    tokio::select! {
        () = watch::follow(api, Source::node("a").into(), Some("1".to_owned()), sink) => unreachable!(),
        error = errors.recv() => error.unwrap(),
    }
}

#[tokio::test(start_paused = true)]
async fn no_error_of_a_server_or_a_connection_holds_a_secret() {
    for seed in 1000..1010 {
        let mut planter = Planter::new(seed);
        let known = planter.value("a known value");
        redact::remember(planter.known(known));

        let event =
            json!({"type": "ERROR", "object": {"code": 500, "message": planter.text("watch")}});
        let failure = planter.text("connection");
        let broken = Api::new(Arc::new(move || {
            let failure = failure.clone();
            let fail = move |_| {
                std::future::ready(Err::<http::Response<Body>, _>(std::io::Error::other(
                    failure.clone(),
                )))
            };
            kube::Client::new(tower::service_fn(fail), "default")
        }));
        let [namespace, pod, container] = ["a", "b", "c"].map(str::to_owned);
        let command = PodCommand { namespace, pod, container, arguments: Vec::new() };
        let errors = [
            error_of(server(422, json!({"message": planter.text("status")}).to_string())).await,
            error_of(server(502, planter.text("proxy"))).await,
            error_of(server(200, json!(planter.text("unparsable")).to_string())).await,
            error_of(broken).await,
            serde_json::from_value::<FailedCreateEvent>(json!({"message": planter.text("event")}))
                .unwrap()
                .message
                .to_string(),
            error_of_watch(server(200, format!("{event}\n"))).await,
            exec::run(&Api::new(Arc::new(Unusable(planter.text("exec")))), command)
                .await
                .unwrap_err(),
        ];
        planter.assert_all_hidden(&errors.join("\n"));
    }
}
