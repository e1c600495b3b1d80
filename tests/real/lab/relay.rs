//! A loopback relay between the built binary and the API server.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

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
}

struct Link {
    ends: [TcpStream; 2],
    silent: AtomicBool,
}

#[derive(Default)]
struct State {
    mode: Mode,
    links: Vec<Weak<Link>>,
}

pub struct Relay(Arc<Mutex<State>>);

impl Relay {
    /// Writes the kubeconfig `relayed`.
    pub fn before(cluster: &Cluster) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = cluster.server.read("url").replace("https://", "");
        let own = listener.local_addr().unwrap().to_string();
        cluster.write("relayed", cluster.server.read("kubeconfig").replace(&server, &own));
        let relay = Self(Arc::default());
        let state = relay.0.clone();
        thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let mut state = state.lock().unwrap();
                if state.mode != Mode::Cut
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
                Mode::Cut => link.close(),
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
