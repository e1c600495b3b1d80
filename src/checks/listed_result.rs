//! The result of a check that the drill file lists.

use crate::journal::{CheckId, CheckResult, Verdict};

pub fn listed_result(id: &str, result: Verdict, message: impl AsRef<str>) -> CheckResult {
    let name = format!("[upheaval] Check {id}");
    CheckResult::new(CheckId::Listed(id.to_owned()), &name, result, message)
}
