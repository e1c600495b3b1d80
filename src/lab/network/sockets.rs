//! Accepting and dialling, for all parts of the lab.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::TcpStream;

/// Handles each connection in a task of its own. A connection that fails concerns only its two ends.
pub async fn serve_each<C, A, F>(mut accept: impl FnMut() -> A, mut handle: impl FnMut(C) -> F)
where
    A: Future<Output = io::Result<C>>,
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    loop {
        match accept().await {
            Ok(connection) => {
                tokio::spawn(handle(connection));
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

/// The lab's only way to dial by TCP.
pub async fn dial_loopback(address: SocketAddr) -> io::Result<TcpStream> {
    if !address.ip().is_loopback() {
        return Err(io::Error::other("a lab dials nothing outside loopback"));
    }
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// The address of `HOST:PORT`, if that is on loopback. It asks no resolver.
pub fn loopback_address(authority: &str) -> Option<SocketAddr> {
    let port = authority.strip_prefix("localhost:");
    let address =
        port.map_or_else(|| authority.parse(), |port| format!("127.0.0.1:{port}").parse());
    address.ok().filter(|address: &SocketAddr| address.ip().is_loopback())
}
