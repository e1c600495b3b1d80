//! Carries the traffic between etcd's members, so that one can be cut off without a firewall.

use std::io;

use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio_rustls::TlsAcceptor;

use super::sockets::serve_each;
use crate::lab::cluster::Cluster;
use crate::lab::command_line::peer_socket;
use crate::lab::node::Node;

/// Serves the peer address of `node`.
pub async fn serve(
    cluster: &'static Cluster,
    node: &'static Node,
    listener: TcpListener,
    tls: TlsAcceptor,
) {
    serve_each(|| listener.accept(), |(peer, _)| relay(cluster, node, peer, tls.clone())).await;
}

async fn relay(cluster: &Cluster, to: &Node, peer: TcpStream, tls: TlsAcceptor) -> io::Result<()> {
    peer.set_nodelay(true)?;
    let mut member = UnixStream::connect(peer_socket(to)).await?;
    let mut peer = tls.accept(peer).await?;
    // An isolated member also dials out. Its certificate says who it is.
    let certificate = peer.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let mut members = cluster.masters().iter().zip(&cluster.members);
    let from = members.find(|(_, identity)| Some(identity.der()) == certificate);
    let (from, _) = from.ok_or(io::ErrorKind::PermissionDenied)?;

    let isolated = tokio::select! {
        biased;
        () = from.until(|state| state.is_isolated) => from,
        () = to.until(|state| state.is_isolated) => to,
        copied = tokio::io::copy_bidirectional(&mut peer, &mut member) => return copied.map(|_| ()),
    };
    // Both ends stay open and hear nothing, as when packets are dropped.
    isolated
        .update(|state| state.stalled_connections = state.stalled_connections.saturating_add(1));
    isolated.until(|state| !state.is_isolated).await;
    Ok(())
}
