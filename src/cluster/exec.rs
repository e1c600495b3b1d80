//! Runs a program in a pod's container, as `kubectl exec` does.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

use super::{Api, ApiError, client_with_header};
use crate::common::redact::Redacted;

/// etcdctl waits 5 s for each member that does not answer.
const TIMEOUT: Duration = Duration::from_secs(20);
/// The API server passes this on to the kubelet as it is. It translates version 5, which a lab cannot read.
pub const PROTOCOL: &str = "v4.channel.k8s.io";
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub struct PodCommand {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    pub arguments: Vec<String>,
}

async fn read_output(stream: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        // A broken connection only ends the output early.
        let _ = stream.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Returns what the program printed, whatever its exit status, or why it printed nothing.
pub async fn run(api: &Api, command: PodCommand) -> Result<String, String> {
    let PodCommand { namespace, pod, container, arguments } = command;
    let exec = async {
        let client = api.client().await.map_err(|error| error.to_string())?;
        let client = client_with_header(client, http::header::SEC_WEBSOCKET_PROTOCOL, PROTOCOL);
        let pods = kube::Api::<Pod>::namespaced(client, &namespace);
        let streams = AttachParams::default().container(container);
        let mut process =
            pods.exec(&pod, arguments, &streams).await.map_err(|error| error.to_string())?;
        let (out, errors) =
            tokio::join!(read_output(process.stdout()), read_output(process.stderr()));
        if !out.trim().is_empty() {
            return Ok(out);
        }
        let status = futures::future::OptionFuture::from(process.take_status()).await.flatten();
        let message = status.and_then(|status| status.message).unwrap_or_default();
        Err(format!("{message} {errors}"))
    };
    let result =
        timeout(TIMEOUT, exec).await.unwrap_or_else(|_| Err(ApiError::timed_out().to_string()));
    result.map_err(|why| format!("in pod {pod}: {}", Redacted::shortened(why.trim(), 300)))
}
