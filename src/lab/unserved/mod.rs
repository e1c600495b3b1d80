//! Webhooks and APIServices with nobody behind them. In a cluster they would block writes and deletions.

mod backends;
mod reconciler;
mod routes;

pub use self::reconciler::Unserved;
pub use self::routes::routes;
