//! The DaemonSet audit, as a check of a round.

use super::session::Session;
use crate::{
    cluster::{Collection, patiently, read},
    config::AuditMode,
    drill::{
        audit,
        deadline::BLIND_GRACE,
        state::{Check, CheckKind, Verdict},
        text::some_of,
    },
};

pub async fn check(session: &Session) -> Check {
    let drill = &session.launch.drill;
    let daemon_sets = Collection::DAEMON_SETS;
    let strict = drill.audit == AuditMode::Fail;
    let external_topology = session.read(|state| state.snapshot.topology() == Some("External"));
    let rules = audit::Rules { external_topology, ..audit::Rules::default() };
    let (result, message) = match patiently(BLIND_GRACE, || read::all(&session.api, &daemon_sets))
        .await
    {
        Err(error) => (Verdict::Inconclusive, format!("the DaemonSets could not be read: {error}")),
        Ok(sets) => {
            match audit::findings(&sets, &rules).iter().map(ToString::to_string).collect::<Vec<_>>()
            {
                findings if findings.is_empty() => {
                    (Verdict::Pass, format!("{} DaemonSets conform", audit::audited(&sets, &rules)))
                }
                findings => (Verdict::Fail, some_of(&findings, 10, "; ")),
            }
        }
    };
    match result {
        Verdict::Pass => Check::new(drill, CheckKind::Audit, result, message),
        _ if strict => Check::new(drill, CheckKind::Audit, result, message),
        _ => Check::new(drill, CheckKind::Audit, Verdict::Pass, format!("warning: {message}")),
    }
}
