//! The API servers dial through this proxy: webhooks, APIServices and kubelets. It lets nothing leave loopback.

use std::io;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio_rustls::TlsAcceptor;

use super::sockets::{dial_loopback, loopback_address, serve_each};
use crate::lab::addresses::KUBELET_PORT;
use crate::lab::cluster::{Cluster, STAND_IN_HOST};

const ACCEPTED: &[u8] = b"HTTP/1.1 200 OK\r\n\r\n";

#[derive(Clone)]
pub struct Egress {
    pub cluster: &'static Cluster,
    /// The lab's own HTTP server. It can be reached only through here.
    pub routes: Router,
    pub tls: TlsAcceptor,
}

impl Egress {
    pub async fn serve(self, listener: UnixListener) {
        serve_each(|| listener.accept(), |(caller, _)| self.clone().tunnel(caller)).await;
    }

    async fn tunnel(self, mut caller: UnixStream) -> io::Result<()> {
        // The caller sends no more until it has our answer, so the buffer takes only the request.
        let mut lines = BufReader::new(&mut caller).lines();
        let request = lines.next_line().await?.unwrap_or_default();
        while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
        let target = request.split(' ').nth(1).unwrap_or_default();

        let is_kubelet = self.cluster.nodes.iter().any(|node| {
            target == format!("{}:{KUBELET_PORT}", node.address) && node.state().kubelet_runs()
        });
        if is_kubelet || target.split(':').next() == Some(STAND_IN_HOST) {
            caller.write_all(ACCEPTED).await?;
            let caller = TokioIo::new(self.tls.accept(caller).await?);
            let routes = TowerToHyperService::new(self.routes);
            let connection = http1::Builder::new().serve_connection(caller, routes);
            return connection.with_upgrades().await.map_err(io::Error::other);
        }
        let address =
            loopback_address(target).or_else(|| self.cluster.registry.program_behind(target));
        let server = match address {
            Some(address) => dial_loopback(address).await,
            None => Err(io::Error::other("no program in the lab is ready behind that address")),
        };
        match server {
            Ok(mut server) => {
                caller.write_all(ACCEPTED).await?;
                tokio::io::copy_bidirectional(&mut caller, &mut server).await.map(|_| ())
            }
            Err(why) => caller.write_all(format!("HTTP/1.1 502 {why}\r\n\r\n").as_bytes()).await,
        }
    }
}
