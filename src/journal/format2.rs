//! Reads what format 2 stored. tests/samples/format-2 holds runs that this file must always read.

use super::event::Event;
use super::plan::RoundPlan;

/// Format 2 recorded faults alone as the entries of an upgrade. `None` for one that now has no meaning.
pub(super) fn as_current_event<'a>(plan: &RoundPlan, event: &'a Event) -> Option<&'a Event> {
    match event {
        _ if !plan.faults_alone => Some(event),
        Event::Requested(_) | Event::PoolsDone => None,
        Event::Accepted { .. } => Some(&Event::FaultsBegan),
        Event::Reached => Some(&Event::FaultsEnded),
        _ => Some(event),
    }
}
