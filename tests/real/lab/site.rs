//! Small web servers on loopback, for probes and webhooks.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::ControlPlane;

#[derive(Clone, Debug)]
pub struct Visit {
    pub head: String,
    pub body: String,
}

type Answer = dyn Fn(&Visit) -> (u16, &'static str) + Send + Sync;

pub struct Site {
    pub url: String,
    visits: Arc<Mutex<Vec<Visit>>>,
}

impl Site {
    /// With `tls`, it shows that control plane's certificate.
    pub fn start(
        tls: Option<&ControlPlane>,
        answer: impl Fn(&Visit) -> (u16, &'static str) + Send + Sync + 'static,
    ) -> Self {
        Self::with_certificate(tls.map(|server| server.dir.join("pki/server")), answer)
    }

    /// `tls` is the path of a `.crt` and a `.key`, without the ending.
    pub fn with_certificate(
        tls: Option<PathBuf>,
        answer: impl Fn(&Visit) -> (u16, &'static str) + Send + Sync + 'static,
    ) -> Self {
        let tls = tls.map(|path| {
            let certificate = CertificateDer::from_pem_file(path.with_extension("crt"));
            let key = PrivateKeyDer::from_pem_file(path.with_extension("key"));
            #[expect(deprecated, reason = "it is the provider that kube brings along")]
            let config = ServerConfig::builder_with_provider(ring::default_provider().into());
            let config =
                config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
            Arc::new(config.with_single_cert(vec![certificate.unwrap()], key.unwrap()).unwrap())
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let site = Self { url, visits: Arc::default() };
        let (visits, answer) = (site.visits.clone(), Arc::new(answer));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (tls, visits, answer) = (tls.clone(), visits.clone(), answer.clone());
                thread::spawn(move || match tls.map(|it| ServerConnection::new(it).unwrap()) {
                    Some(tls) => serve(StreamOwned::new(tls, stream), &visits, &*answer),
                    None => serve(stream, &visits, &*answer),
                });
            }
        });
        site
    }

    pub fn visits(&self) -> Vec<Visit> {
        self.visits.lock().unwrap().clone()
    }
}

fn serve(stream: impl Read + Write, visits: &Mutex<Vec<Visit>>, answer: &Answer) -> io::Result<()> {
    let (mut stream, mut head, mut body) = (BufReader::new(stream), String::new(), String::new());
    while stream.read_line(&mut head)? > "\r\n".len() {}
    let length = head
        .to_lowercase()
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut body)?;
    let visit = Visit { head, body };
    visits.lock().unwrap().push(visit.clone());
    let (status, body) = answer(&visit);
    let reply = format!(
        "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.get_mut().write_all(reply.as_bytes())
}

/// An address at which nothing listens.
pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}
