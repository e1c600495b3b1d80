//! Calls that have to get through a drill's faults.

use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use super::RoundHost;
use crate::cluster::{Api, ApiError, ApiRequest, ApiResult, Backoff};
use crate::journal::deadline::API_OUTAGE_GRACE;

/// For an error that may pass, such as that of a webhook whose pod is starting.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn is_refused_by_budget(error: &ApiError) -> bool {
    error.code() == Some(429) && error.to_string().contains("disruption budget")
}

/// Sends a request that is safe to repeat, and only under the Lease. An outage uses up no patience,
/// since the Lease lapses in it.
pub async fn call_patiently<T: DeserializeOwned>(
    host: &dyn RoundHost,
    api: &Api,
    request: ApiRequest,
) -> ApiResult<T> {
    let began = Instant::now();
    let mut tried_since = began;
    let mut backoff = Backoff::default();
    loop {
        let answer = if host.holds_lease() {
            api.call(request.clone()).await
        } else {
            tried_since = Instant::now();
            Err(ApiError::Local("the drill's lease cannot be renewed".to_owned()))
        };
        let has_time = tried_since.elapsed() < PATIENCE && began.elapsed() < API_OUTAGE_GRACE;
        match answer {
            Err(error) if error.is_transient() && has_time && !is_refused_by_budget(&error) => {
                sleep(backoff.delay(&error)).await
            }
            answer => return answer,
        }
    }
}
