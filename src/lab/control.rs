//! Carries out the requests that arrive on the lab's control socket.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::cluster::Cluster;
use super::network::sockets::serve_each;
use super::protocol::{Channel, Reply, Request};
use super::{LabResult, setup, upgrade};

#[derive(Default)]
pub struct Lifetime {
    pub is_detached: AtomicBool,
    pub end: CancellationToken,
}

pub async fn serve(cluster: &'static Cluster, lifetime: &'static Lifetime, listener: UnixListener) {
    serve_each(|| listener.accept(), |(caller, _)| answer(cluster, lifetime, caller)).await;
}

async fn answer(cluster: &Cluster, lifetime: &Lifetime, caller: UnixStream) -> io::Result<()> {
    let mut caller = Channel::new(caller);
    let request = caller.receive().await.ok_or(io::ErrorKind::InvalidData)?;
    let (notes, mut unsent) = mpsc::unbounded_channel();
    let say = |note: String| {
        tracing::info!("{note}");
        // The receiver lives as long as this.
        let _ = notes.send(note);
    };
    let mut work = std::pin::pin!(carry_out(cluster, lifetime, &request, say));
    let outcome = loop {
        tokio::select! {
            Some(note) = unsent.recv() => caller.send(&Reply::Note(note)).await.map_err(io::Error::other)?,
            outcome = &mut work => break outcome,
            _ = caller.receive::<Request>() => return Ok(()),
        }
    };
    while let Ok(note) = unsent.try_recv() {
        caller.send(&Reply::Note(note)).await.map_err(io::Error::other)?;
    }
    let sent = caller.send(&Reply::Done(outcome)).await;
    if matches!(request, Request::Stop) {
        lifetime.end.cancel();
    }
    sent.map_err(io::Error::other)
}

async fn carry_out(
    cluster: &Cluster,
    lifetime: &Lifetime,
    request: &Request,
    say: impl Fn(String),
) -> LabResult {
    match *request {
        Request::SetUp => setup::run(cluster, say).await?,
        Request::Move { to_upgraded } => upgrade::move_masters(cluster, to_upgraded, say).await?,
        Request::Disable { ref node, process, is_disabled } => {
            let node = cluster.node(node).ok_or("the lab has no such node")?;
            node.update_process(process, |state| state.is_disabled = is_disabled);
            node.until(|state| state.process(process).pid.is_none() == is_disabled).await;
        }
        Request::StopKubelet { ref node } => {
            cluster
                .node(node)
                .ok_or("the lab has no such node")?
                .update(|state| state.is_kubelet_stopped = true);
        }
        Request::Detach => lifetime.is_detached.store(true, Ordering::SeqCst),
        Request::Stop => {}
    }
    Ok(())
}
