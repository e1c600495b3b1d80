//! For `--simulate`: a Prometheus that is scraping and evaluates a rule, and has no result for any other query.

use std::collections::BTreeMap;
use std::convert::Infallible;

use kube::client::Body;
use serde_json::json;

use crate::checks::prometheus::IS_SCRAPING;

pub fn answer_query(address: &http::Uri) -> String {
    if address.path().ends_with("/rules") {
        let rule = json!({"type": "alerting", "name": "Simulated", "health": "ok"});
        return json!({"data": {"groups": [{"rules": [rule]}]}}).to_string();
    }
    let parameters: BTreeMap<String, String> =
        serde_urlencoded::from_str(address.query().unwrap_or_default()).unwrap_or_default();
    let number = |name| parameters.get(name).and_then(|value| value.parse().ok()).unwrap_or(0.0);
    let steps = ((number("end") - number("start")) / f64::max(number("step"), 1.0)).round() as u64;
    let result = match parameters.get("query").map(String::as_str) {
        Some("time()") => json!([0, "0"]),
        Some(IS_SCRAPING) => {
            json!([{"values": Vec::from_iter((0..=steps).map(|step| json!([step, "1"])))}])
        }
        _ => json!([]),
    };
    json!({"data": {"result": result}}).to_string()
}

pub fn client() -> kube::Client {
    let serve = |request: http::Request<Body>| async move {
        let body = answer_query(request.uri()).into_bytes();
        Ok::<_, Infallible>(http::Response::new(Body::from(body)))
    };
    kube::Client::new(tower::service_fn(serve), "default")
}
