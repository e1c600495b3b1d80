//! A relay that breaks one of the API's promises, once, for the registers of `consistency`.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use super::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Tampering {
    StaleRead,
    DroppedEvent,
}

#[derive(Default)]
struct Seen {
    reads: Vec<Vec<u8>>,
    events: usize,
    is_done: bool,
}

pub struct TamperingRelay(Arc<Mutex<Seen>>, Relay);

impl TamperingRelay {
    /// Writes the kubeconfig `relayed`.
    pub fn before(cluster: &Cluster, tampering: Tampering) -> Self {
        let relay = Self(Arc::default(), Relay::before_plain_http(cluster));
        let kubeconfig = fs::read_to_string(cluster.folder.path().join("relayed")).unwrap();
        let address = kubeconfig.split("http://").nth(1).unwrap();
        let server = String::from_iter(
            address.chars().take_while(|c| c.is_ascii_digit() || ".:".contains(*c)),
        );
        let (listener, seen) = (TcpListener::bind("127.0.0.1:0").unwrap(), relay.0.clone());
        cluster.write(
            "relayed",
            kubeconfig.replace(&server, &listener.local_addr().unwrap().to_string()),
        );
        thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let (server, seen) = (server.clone(), seen.clone());
                thread::spawn(move || serve(caller, &server, tampering, &seen));
            }
        });
        relay.1.set(Mode::Open);
        relay
    }

    pub fn has_tampered(&self) -> bool {
        self.0.lock().unwrap().is_done
    }
}

/// Passes the request on as HTTP/1.0, so that the answer comes as plain lines and ends with its connection.
fn serve(
    mut caller: TcpStream,
    server: &str,
    tampering: Tampering,
    seen: &Mutex<Seen>,
) -> io::Result<()> {
    let (mut request, mut head) = (BufReader::new(caller.try_clone()?), String::new());
    while !head.ends_with("\r\n\r\n") && request.read_line(&mut head)? > 0 {}
    let length = head.lines().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
    let mut server = TcpStream::connect(server)?;
    server.write_all(head.replacen("HTTP/1.1", "HTTP/1.0", 1).as_bytes())?;
    io::copy(&mut request.take(length.unwrap_or(0)), &mut server)?;
    if tampering == Tampering::StaleRead
        && head.starts_with("GET")
        && head.contains("/upheaval-register-0")
    {
        let mut answer = Vec::new();
        server.read_to_end(&mut answer)?;
        let Seen { reads, is_done, .. } = &mut *seen.lock().unwrap();
        reads.push(answer);
        *is_done |= reads.len() == 5;
        return caller.write_all(&reads[if reads.len() == 5 { 1 } else { reads.len() - 1 }]);
    }
    let (mut answer, mut line) = (BufReader::new(server), Vec::new());
    while answer.read_until(b'\n', &mut line)? > 0 {
        let is_event = line.starts_with(br#"{"type":"MODIFIED""#)
            && String::from_utf8_lossy(&line).contains("upheaval-register-0");
        let Seen { events, is_done, .. } = &mut *seen.lock().unwrap();
        *events += usize::from(is_event);
        match tampering == Tampering::DroppedEvent && is_event && *events == 2 {
            true => *is_done = true,
            false => caller.write_all(&line)?,
        }
        line.clear();
    }
    Ok(())
}
