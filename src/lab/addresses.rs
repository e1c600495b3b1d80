//! The loopback addresses and ports of one lab.

use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use super::LabResult;
use crate::config::ControlPlaneProcess;

/// Nothing listens there. The API servers' calls to it arrive at the egress proxy.
pub const KUBELET_PORT: u16 = 10250;
/// How many pods can have an address at once.
pub const POD_NUMBERS: u32 = 250 * 250;
/// One for each process, and one for etcd's peers.
const PORTS: u16 = 5;

/// A lab has all of 127.NETWORK.0.0/16 to itself.
pub struct Addresses {
    network: u8,
    first_port: u16,
    /// The kernel frees this name when the lab ends, however it ends.
    _claim: UnixDatagram,
}

impl Addresses {
    pub fn claim() -> LabResult<Self> {
        let attempt = |_| {
            let network = rand::random_range(2..255);
            let name = SocketAddr::from_abstract_name(format!("upheaval-lab-{network}")).ok()?;
            // Below the ports that the kernel gives to clients.
            let first_port = rand::random_range(11_000..30_000);
            let own = Self { network, first_port, _claim: UnixDatagram::bind_addr(&name).ok()? };
            // Another program may listen on every address.
            let is_free = |port| TcpListener::bind((own.node(0), port)).is_ok();
            (first_port..first_port + PORTS).all(is_free).then_some(own)
        };
        let fix = "check that the interface lo is up, and has 127.0.0.0/8";
        (0..1000).find_map(attempt).ok_or_else(|| format!("no loopback address is free: {fix}"))
    }

    pub fn node(&self, index: u8) -> Ipv4Addr {
        Ipv4Addr::new(127, self.network, 0, index.saturating_add(10))
    }

    pub fn server(&self, node: Ipv4Addr, process: ControlPlaneProcess) -> SocketAddrV4 {
        SocketAddrV4::new(node, self.first_port + process as u16)
    }

    pub fn url(&self, node: Ipv4Addr, process: ControlPlaneProcess) -> String {
        format!("https://{}", self.server(node, process))
    }

    pub fn etcd_peer(&self, node: Ipv4Addr) -> SocketAddrV4 {
        SocketAddrV4::new(node, self.first_port + PORTS - 1)
    }

    /// A pod that runs no program gets an address that is reserved for tests, since Endpoints may not
    /// hold loopback addresses.
    pub fn pod(&self, number: u32, runs_program: bool) -> Ipv4Addr {
        let [high, low] = [number / 250 % 250, number % 250].map(|part| part as u8 + 1);
        let [first, second] = if runs_program { [127, self.network] } else { [198, 18] };
        Ipv4Addr::new(first, second, high, low)
    }

    pub fn load_balancer(&self, number: usize) -> Ipv4Addr {
        Ipv4Addr::new(127, self.network, 255, (number % 250) as u8 + 1)
    }
}
