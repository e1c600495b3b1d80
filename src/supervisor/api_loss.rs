//! Ends the waits of a round's other tasks once the API counts as gone for good.

use std::time::Duration;

use super::session::Session;
use crate::common::time::between;
use crate::config::API_PROBE_NEW;
use crate::drill::api_loss::{api_lost_at, api_patience};
use crate::journal::deadline::API_OUTAGE_GRACE;

pub const API_IS_LOST: &str = "the API did not come back";
/// Enough for one more try.
const MIN_CLEAN_UP_TIME: Duration = Duration::from_secs(5);

impl Session {
    /// `None` if the API is given up before the work is done.
    pub async fn unless_api_is_lost<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let lost = async {
            loop {
                let changed = self.next_change();
                let lost_at = self.read(|state| {
                    api_lost_at(self.drill(), state.run(), state.run().current_round()?)
                });
                if lost_at.is_some_and(|at| at <= self.now()) {
                    return;
                }
                self.wait_for_change(changed, lost_at).await;
            }
        };
        tokio::select! {
            biased;
            result = work => Some(result),
            () = lost => None,
        }
    }

    /// For how long the clean-up waits for the API. What the last round has waited already counts.
    pub fn clean_up_patience(&self) -> Duration {
        self.read(|state| {
            let round = state.run().rounds.last();
            let patience = api_patience(self.drill(), round);
            // The end of a round closes its outages.
            let away = round.and_then(|round| {
                let outage = round.last_outage(API_PROBE_NEW)?;
                (outage.to >= round.ended).then(|| between(outage.from, self.now()))
            });
            patience
                .saturating_sub(away.unwrap_or_default())
                .clamp(MIN_CLEAN_UP_TIME, API_OUTAGE_GRACE)
        })
    }
}
