//! What stands between the lab's processes.

pub mod balancer;
pub mod egress;
pub mod peer_relay;
pub mod sockets;
