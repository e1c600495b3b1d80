//! For stand-ins that answer a watch, and so cannot wait.

use super::api::RETRY_LIMIT;
use super::cluster::Cluster;
use crate::cluster::{ApiResult, retry_for};

/// Makes a write in the background, until the API has taken or refused it.
pub fn persist<F>(cluster: &'static Cluster, write: impl Fn() -> F + Send + Sync + 'static)
where
    F: Future<Output = ApiResult<()>> + Send,
{
    tokio::spawn(async move {
        let _slot = cluster.write_slots.acquire().await;
        if let Err(error) = retry_for(RETRY_LIMIT, &write).await {
            tracing::warn!("a stand-in was refused: {error}");
        }
    });
}
