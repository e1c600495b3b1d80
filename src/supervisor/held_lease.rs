//! What this process knows of the lease that it holds, and what that allows.

use tokio::time::Instant;

use crate::cluster::lease;
use crate::cluster::objects::Lease;

pub struct HeldLease {
    /// As this process took it, or took it back after a restore.
    pub object: Lease,
    pub trusted_until: Instant,
    /// When the server last refused a renewal for a reason other than a rival.
    pub refused: Option<Instant>,
    /// Who has taken it from us, if anyone has.
    pub other_holder: Option<String>,
}

impl HeldLease {
    /// `sent` is when the write that took the lease was sent.
    pub fn new(object: Lease, sent: Instant) -> Self {
        Self { object, trusted_until: sent + lease::TRUSTED_FOR, refused: None, other_holder: None }
    }

    /// Whether no other process can have taken it. Faults and upgrades start only then.
    pub fn is_certain(&self) -> bool {
        Instant::now() < self.trusted_until
    }

    /// A lease that cannot be written must not strand the cluster. But after a silence, one renewal is
    /// awaited first, in case a standby took over meanwhile.
    pub fn allows_rollback(&self) -> bool {
        self.is_certain() || self.refused.is_some_and(|at| at.elapsed() < lease::RENEW_EVERY)
    }
}
