//! Does one action of a hold, and records its result.

use super::replace_pods::PodReplacer;
use super::rewrite::rewrite_objects;
use crate::checks::RoundHost;
use crate::drill::step::HoldAction;
use crate::journal::Verdict;
use crate::supervisor::session::Session;

pub async fn carry_out(session: &Session, action: HoldAction) {
    let host: &dyn RoundHost = session;
    let outcome = match action {
        HoldAction::Rewrite => rewrite_objects(host).await,
        HoldAction::ReplacePods => {
            PodReplacer::new(host, session.drill().upgrade.settle_timeout).replace_all().await
        }
    };
    host.record(outcome.unwrap_or_else(|why| vec![action.result(Verdict::Inconclusive, why)]));
}
