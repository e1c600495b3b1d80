//! A loopback relay between the built binary and the API server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use super::Cluster;

/// For a process that is to go through the relay.
pub const RELAYED: &str = "run drill.yaml --yes --out out --kubeconfig relayed";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mode {
    #[default]
    Open,
    /// Connections are closed, old and new.
    Cut,
    /// Connections stay open and carry nothing ever again, as after a hard reboot.
    Swallow,
    /// As `Cut`, but each new connection gets a 429. Only for plain HTTP.
    Throttle,
}

const TOO_MANY: &str =
    "HTTP/1.1 429 \r\nretry-after: 30\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

struct Link {
    ends: [TcpStream; 2],
    silent: AtomicBool,
}

#[derive(Default)]
struct State {
    mode: Mode,
    links: Vec<Weak<Link>>,
}

/// With the proxy that it needs for plain HTTP.
pub struct Relay(Arc<Mutex<State>>, Option<Child>);

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(proxy) = &mut self.1 {
            proxy.kill().and_then(|()| proxy.wait()).unwrap();
        }
    }
}

impl Relay {
    /// Writes the kubeconfig `relayed`.
    pub fn before(cluster: &Cluster) -> Self {
        Self::start(cluster, "https", cluster.server.read("url").replace("https://", ""), None)
    }

    pub fn before_plain_http(cluster: &Cluster) -> Self {
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]).arg(cluster.server.dir.join("bin/kubectl"));
        command
            .args(["proxy", "--port=0", "--kubeconfig"])
            .arg(cluster.server.dir.join("kubeconfig"));
        let mut proxy = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let said = BufReader::new(proxy.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self::start(cluster, "http", said.rsplit(' ').next().unwrap().to_owned(), Some(proxy))
    }

    fn start(cluster: &Cluster, scheme: &str, server: String, proxy: Option<Child>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let own = format!("{scheme}://{}", listener.local_addr().unwrap());
        cluster.write(
            "relayed",
            cluster.server.read("kubeconfig").replace(&cluster.server.read("url"), &own),
        );
        let relay = Self(Arc::default(), proxy);
        let state = relay.0.clone();
        thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let mut state = state.lock().unwrap();
                if state.mode == Mode::Throttle {
                    thread::spawn(move || {
                        let asked = (&caller).read(&mut [0; 16384]);
                        asked.and_then(|_| (&caller).write_all(TOO_MANY.as_bytes()))
                    });
                } else if state.mode != Mode::Cut
                    && let Ok(server) = TcpStream::connect(&server)
                {
                    let silent = (state.mode == Mode::Swallow).into();
                    let link = Arc::new(Link { ends: [caller, server], silent });
                    state.links.push(Arc::downgrade(&link));
                    for (from, link) in [link.clone(), link].into_iter().enumerate() {
                        thread::spawn(move || link.carry(from));
                    }
                }
            }
        });
        relay
    }

    pub fn set(&self, mode: Mode) {
        let mut state = self.0.lock().unwrap();
        state.mode = mode;
        for link in state.links.iter().filter_map(Weak::upgrade) {
            match mode {
                Mode::Open => {}
                Mode::Cut | Mode::Throttle => link.close(),
                Mode::Swallow => link.silent.store(true, Ordering::SeqCst),
            }
        }
    }
}

impl Link {
    fn close(&self) {
        self.ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
    }

    fn carry(&self, from: usize) {
        let (mut source, mut sink, mut buffer) =
            (&self.ends[from], &self.ends[1 - from], [0; 16384]);
        let silent = || self.silent.load(Ordering::SeqCst);
        sink.set_nodelay(true).ok();
        while let Ok(length @ 1..) = source.read(&mut buffer)
            && (silent() || sink.write_all(&buffer[..length]).is_ok())
        {}
        // A caller is not told that the server has given up on a silent connection.
        if from == 0 || !silent() {
            self.close();
        }
    }
}
