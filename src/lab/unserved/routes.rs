//! What the lab answers in place of a conversion webhook or an aggregated API.

use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::{StatusCode, header};
use serde_json::{Value, json};

use super::reconciler::{KINDS, Unserved, object_path};
use crate::lab::api::{items, text};
use crate::lab::cluster::Cluster;
use crate::lab::command_line::AUDIT_PATH;

/// For the other API servers to hear of a change.
const SPREAD_TIME: Duration = Duration::from_millis(150);

pub fn routes(cluster: &'static Cluster, unserved: &'static Unserved) -> Router {
    Router::new()
        .route(AUDIT_PATH, post(hold_write))
        .route("/apis/{group}/{version}", get(list_no_resources))
        .fallback(convert)
        .layer(DefaultBodyLimit::disable())
        .with_state((cluster, unserved))
}

fn json_response(body: Value) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

/// The writer of a webhook waits for this answer, so its next write cannot meet a webhook that is still called.
async fn hold_write(State((cluster, unserved)): State<(&Cluster, &Unserved)>, events: Bytes) {
    let events: Value = serde_json::from_slice(&events).unwrap_or_default();
    for object in items(&events["items"]).iter().map(|event| &event["objectRef"]) {
        let kind = KINDS.iter().find(|kind| object["resource"] == *kind.resource);
        if let Some(kind) = kind.filter(|_| object["name"].is_string())
            && unserved.reconcile(cluster, &object_path(kind, text(&object["name"]))).await
        {
            tokio::time::sleep(SPREAD_TIME).await;
        }
    }
}

async fn list_no_resources(Path((group, version)): Path<(String, String)>) -> Response {
    let version = format!("{group}/{version}");
    json_response(
        json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version, "resources": []}),
    )
}

/// Changes only the version's name, as the strategy `None` does.
async fn convert(review: Bytes) -> Response {
    let review: Value = serde_json::from_slice(&review).unwrap_or_default();
    if review["kind"] != "ConversionReview" {
        return (StatusCode::NOT_FOUND, "no program in the lab serves this").into_response();
    }
    let request = &review["request"];
    let mut objects = items(&request["objects"]).to_vec();
    for object in objects.iter_mut().filter_map(Value::as_object_mut) {
        object.insert("apiVersion".to_owned(), request["desiredAPIVersion"].clone());
    }
    let response = json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects});
    json_response(
        json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}),
    )
}
