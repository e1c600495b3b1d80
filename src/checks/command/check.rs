//! What the drill has to know of a `command` check.

use std::sync::Arc;

use super::observer::CommandObserver;
use super::settings::{CommandCheck, Moment};
use crate::checks::check::{Check, CheckKind};
use crate::checks::observer::Observer;
use crate::config::{DrillSettings, Field, KeyError, program_name};

pub static KIND: CheckKind =
    CheckKind { asks_outside_the_cluster: true, ..CheckKind::listed::<CommandCheck>("command") };

impl Check for CommandCheck {
    fn validate(&self, entry: &Field, _: &DrillSettings) -> Result<(), KeyError> {
        if !self.runs(Moment::During) && !self.runs(Moment::After) {
            Err(entry.key("when").refuse("it would judge nothing", "add `during` or `after`"))
        } else if self.same_output && !(self.runs(Moment::Before) && self.runs(Moment::After)) {
            Err(entry
                .key("sameOutput")
                .refuse("there is nothing to compare", "put `before` and `after` in `when`"))
        } else if entry.get("every").is_some() && !self.runs(Moment::During) {
            Err(entry
                .key("every")
                .refuse("it does not run during the upgrade", "put `during` in `when`"))
        } else {
            Ok(())
        }
    }

    fn ids(&self) -> Vec<String> {
        vec![self.name.clone()]
    }

    fn describe(&self) -> String {
        format!("{}: runs {}", self.name, program_name(&self.run))
    }

    fn new_observer(self: Arc<Self>) -> Arc<dyn Observer> {
        Arc::new(CommandObserver { check: self, printed_before: <_>::default() })
    }

    fn uses_hash_key(&self) -> bool {
        self.same_output
    }

    fn can_fail_mid_upgrade(&self) -> bool {
        self.runs(Moment::During)
    }

    fn program_in_preflight(&self) -> Option<&[String]> {
        self.runs_in_preflight().then_some(&self.run)
    }
}
