//! Passes each connection to an API server that is ready.

use std::io;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::sockets::{dial_loopback, serve_each};
use crate::config::ControlPlaneProcess::KubeApiserver;
use crate::lab::cluster::Cluster;
use crate::lab::node::Node;

/// How long connections stay with a server that fails its checks, while another passes them.
const DRAIN_TIME: Duration = Duration::from_secs(5);

pub async fn serve(cluster: &'static Cluster, listener: TcpListener) {
    let mut turn = 0;
    let handle = |(client, _)| {
        turn = (turn + 1) % cluster.spec.masters;
        relay(cluster, client, turn)
    };
    serve_each(|| listener.accept(), handle).await;
}

fn answers(node: &Node) -> bool {
    node.state().process(KubeApiserver).answers
}

async fn relay(cluster: &Cluster, mut client: TcpStream, turn: usize) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut masters = Vec::from_iter(cluster.masters());
    masters.rotate_left(turn);
    // In an election no server passes its check, and one that was ready until now is the best bet.
    masters.retain(|node| node.state().process(KubeApiserver).is_ready);
    masters.sort_by_key(|node| !answers(node));
    for node in masters {
        let address = cluster.addresses.server(node.address, KubeApiserver);
        let Ok(mut server) = dial_loopback(address.into()).await else { continue };
        return tokio::select! {
            copied = tokio::io::copy_bidirectional(&mut client, &mut server) => copied.map(|_| ()),
            () = until_drained(cluster, node) => Ok(()),
        };
    }
    Ok(())
}

async fn until_drained(cluster: &Cluster, node: &Node) {
    loop {
        node.until(|state| !state.process(KubeApiserver).answers).await;
        let is_back = node.until(|state| state.process(KubeApiserver).answers);
        if timeout(DRAIN_TIME, is_back).await.is_err() && cluster.masters().iter().any(answers) {
            return;
        }
    }
}
