//! A read-only look at the run, for the terminal and the HTTP routes.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::serve::ServedRun;
use crate::common::text::sanitize;
use crate::journal::Run;

#[derive(Clone, Default)]
pub struct RunView(Arc<Mutex<ViewState>>);

#[derive(Clone, Default)]
pub(super) enum ViewState {
    #[default]
    Starting,
    Standby,
    Running(Weak<dyn LiveRun>),
    Over(Arc<Run>),
}

/// A run that other threads may look at while it changes.
pub(super) trait LiveRun: Send + Sync {
    fn lend_run(&self, look: Box<dyn FnOnce(&Run) + '_>);
}

impl RunView {
    pub(super) fn set_state(&self, shown: ViewState) {
        *self.0.lock() = shown;
    }

    /// Says so once.
    pub(super) fn announce_standby(&self, holder: &str) {
        if matches!(self.state(), ViewState::Starting) {
            let holder = sanitize(holder);
            tracing::info!("{holder} holds the drill; standing by until it finishes or dies");
            self.set_state(ViewState::Standby);
        }
    }

    fn state(&self) -> ViewState {
        self.0.lock().clone()
    }

    pub fn with_run<T>(&self, look: impl FnOnce(&Run) -> T) -> Option<T> {
        let mut seen = None;
        match self.state() {
            ViewState::Starting | ViewState::Standby => {}
            ViewState::Running(live) => {
                live.upgrade()?.lend_run(Box::new(|run| seen = Some(look(run))))
            }
            ViewState::Over(run) => seen = Some(look(&run)),
        }
        seen
    }
}

impl ServedRun for RunView {
    fn run(&self) -> Option<Run> {
        self.with_run(Run::clone)
    }

    fn is_ready(&self) -> bool {
        !matches!(self.state(), ViewState::Starting)
    }
}
