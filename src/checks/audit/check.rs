//! The audit as a check, once the cluster has settled.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{DaemonSet, audit_findings, platform_audit_scope};
use crate::checks::{Check, CheckKind, Observer, RoundHost};
use crate::cluster::objects::{Collection, Permission};
use crate::cluster::{ApiResult, read, retry_for};
use crate::common::text::join_first;
use crate::config::{As, InvalidValue, any_of, choice_schema, parse_choice, text_value};
use crate::journal::deadline::API_OUTAGE_GRACE;
use crate::journal::{CheckId, CheckResult, Event, Verdict};
use crate::platforms::{self, AuditScope, PlatformApi};

const ID: &str = "audit";

pub static KIND: CheckKind = CheckKind { is_listed: false, ..CheckKind::listed::<Audit>(ID) };

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Audit {
    /// What findings of the DaemonSet audit do to the verdict.
    #[serde(default, with = "As::<AuditModeText>")]
    audit: AuditMode,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AuditMode {
    #[default]
    Warn,
    Fail,
    Off,
}

text_value!(AuditModeText: AuditMode, parse_mode, Clone::clone, any_of([choice_schema(&["warn", "fail", "off", "false", "no"]), json!({"const": false})]));

fn parse_mode(text: &str) -> Result<AuditMode, InvalidValue> {
    // In YAML 1.1 these are the same as `off`.
    let word = parse_choice(text, &["false", "no"])
        .or_else(|_| parse_choice(text, &["warn", "fail", "off"]));
    Ok(match word? {
        "warn" => AuditMode::Warn,
        "fail" => AuditMode::Fail,
        _ => AuditMode::Off,
    })
}

impl Check for Audit {
    fn ids(&self) -> Vec<String> {
        vec![ID.to_owned()]
    }

    fn describe(&self) -> String {
        format!("{ID}: the platform's DaemonSets use an allowed update strategy")
    }

    fn new_observer(self: Arc<Self>) -> Arc<dyn Observer> {
        self
    }

    fn permissions(&self, platform: Option<&dyn PlatformApi>) -> Vec<Permission> {
        let applies = platform.is_some() && self.audit != AuditMode::Off;
        Vec::from_iter(applies.then(|| Permission::new(&["list"], Collection::DAEMON_SETS)))
    }
}

#[async_trait]
impl Observer for Audit {
    async fn at_stop(&self, host: &dyn RoundHost, _: &[String]) -> Vec<Event> {
        let scope = host.read(|live| {
            let applies = live.round.has_settled() && platforms::api_in(live.snapshot).is_some();
            (applies && self.audit != AuditMode::Off).then(|| platform_audit_scope(live.snapshot))
        });
        let Some(scope) = scope.flatten() else { return Vec::new() };
        let daemon_sets = Collection::DAEMON_SETS;
        let list = || read::list_all(host.api(), &daemon_sets);
        vec![Event::Checked(self.judge(retry_for(API_OUTAGE_GRACE, list).await, &scope))]
    }
}

impl Audit {
    fn judge(&self, listed: ApiResult<Vec<DaemonSet>>, scope: &AuditScope) -> CheckResult {
        let (mut result, mut message) = match listed {
            Err(why) => (Verdict::Inconclusive, format!("the DaemonSets could not be read: {why}")),
            Ok(sets) => {
                let found =
                    Vec::from_iter(audit_findings(&sets, scope).iter().map(ToString::to_string));
                let audited = sets.iter().filter(|set| set.is_audited(scope)).count();
                if found.is_empty() {
                    (Verdict::Pass, format!("{audited} DaemonSets conform"))
                } else {
                    (Verdict::Fail, join_first(&found, 10, "; "))
                }
            }
        };
        if result != Verdict::Pass && self.audit == AuditMode::Warn {
            result = Verdict::Pass;
            message = format!("warning: {message}");
        }
        let name = "[upheaval] Platform DaemonSets use an allowed update strategy";
        let check = CheckResult::new(CheckId::Named(ID.to_owned()), name, result, message);
        CheckResult { label: Some("Audit".to_owned()), ..check }
    }
}
