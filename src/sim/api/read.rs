//! Get and list.

use serde_json::json;

use super::call::Call;
use super::reply::{CallResult, Reply};
use super::selector::ObjectFilter;
use super::status_error::{StatusError, reject};
use super::store::{StaleReplica, Store};
use crate::sim::json::{Key, ObjectJsonExt, key};
use crate::sim::kinds::Kind;

pub fn get(store: &Store, kind: Kind, call: &Call, lag: Option<StaleReplica>) -> CallResult {
    let json = match lag {
        None => store.entry(kind, &call.key).map(|entry| entry.stored.json.clone()),
        Some(lag) => {
            store.table(kind).objects_at(lag.version).get(&call.key).map(|old| old.json.clone())
        }
    };
    json.map(|json| Reply::Json(200, json)).ok_or_else(|| StatusError::not_found(kind, &call.key.1))
}

pub fn list(store: &Store, kind: Kind, call: &Call, lag: Option<StaleReplica>) -> CallResult {
    let selection = ObjectFilter::new(kind, call)?;
    let table = store.table(kind);
    let (version, last_seen) = match call.query.r#continue.as_str() {
        "" => (lag.map_or(store.version, |lag| lag.version), Key::default()),
        token => match parse_continue_token(token) {
            Some((version, last_seen)) if table.has_history_since(version) => (version, last_seen),
            Some(_) => return reject(410, "the continue token is too old"),
            None => return reject(400, "invalid continue token"),
        },
    };
    let view = table.objects_at(version);
    let mut page = Vec::from_iter(view.values());
    page.retain(|object| object.key > last_seen && selection.matches(object));
    let mut metadata = json!({"resourceVersion": version.to_string()});
    if (1..page.len()).contains(&call.query.limit) {
        page.truncate(call.query.limit);
        let token = page.last().map(|last| format!("{version}_{}_{}", last.key.0, last.key.1));
        metadata.put("continue", token);
    }
    let head = format!(r#""apiVersion":"{}","kind":"{kind:?}List""#, kind.api_version());
    let mut body = format!(r#"{{{head},"metadata":{metadata},"items":["#).into_bytes();
    for (index, object) in page.iter().enumerate() {
        if index > 0 {
            body.push(b',');
        }
        object.write_as_list_item(kind, &mut body);
    }
    body.extend_from_slice(b"]}");
    Ok(Reply::Json(200, body.into()))
}

fn parse_continue_token(token: &str) -> Option<(u64, Key)> {
    let (version, rest) = token.split_once('_')?;
    let (namespace, name) = rest.split_once('_')?;
    Some((version.parse().ok()?, key(namespace, name)))
}
