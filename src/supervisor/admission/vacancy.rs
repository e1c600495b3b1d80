//! Takes the lease once it is vacant, and stands by until then.

use tokio::time::{Instant, sleep};

use super::{Applicant, Setback};
use crate::{
    cluster::{
        HOME,
        lease::{self, Sign},
        write,
    },
    supervisor::Refusal,
};

impl Applicant<'_> {
    pub(super) async fn try_lease(&mut self) -> Result<(), Setback> {
        let seen = lease::read(self.api).await?;
        let holder = format!("{}/{}/{}", self.launch.host, self.folder_id, self.launch.nonce);
        if let Some(lease) = &seen
            && !self.is_of_this_folder(&lease.spec.holder_identity)
            && let sign @ (Sign::Alive | Sign::Unsure) = self.vigil.look(lease)
        {
            // A copy of this drill would have written its checkpoint long before its third renewal.
            self.renewals_seen += u32::from(sign == Sign::Alive && self.followed.is_none());
            if self.renewals_seen >= 3 {
                return Err(Refusal::because(format!(
                    "{} holds the lease {HOME}/{}: wait until it has finished",
                    lease.spec.holder_identity,
                    lease::NAME
                ))
                .into());
            }
            self.stand_by(&lease.spec.holder_identity);
            sleep(lease::LOOK_EVERY).await;
            return Ok(());
        }
        if seen.as_ref().is_none_or(|lease| lease.spec.holder_identity != holder) {
            self.predecessor.clone_from(&seen);
        }
        let sent = Instant::now();
        let written =
            match lease::write(self.api, seen.as_ref(), &holder, self.launch.clock.now()).await {
                Err(error) if error.is_not_found() => {
                    return Ok(write::ensure_namespace(self.api, HOME).await?);
                }
                written => written?,
            };
        self.held = Some((written, sent));
        Ok(())
    }
}
