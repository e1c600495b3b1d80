//! A read-only look at the run, for the terminal and the HTTP routes.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::serve::RunSource;
use super::session::Session;
use crate::common::text::sanitize;
use crate::journal::Run;

#[derive(Clone, Default)]
pub struct RunView(Arc<Mutex<ViewState>>);

#[derive(Clone, Default)]
pub(super) enum ViewState {
    #[default]
    Starting,
    Standby,
    Running(Weak<Session>),
    Over(Arc<Run>),
}

impl RunView {
    pub(super) fn show(&self, shown: ViewState) {
        *self.0.lock() = shown;
    }

    /// Says so once.
    pub(super) fn stand_by(&self, holder: &str) {
        if matches!(self.shown(), ViewState::Starting) {
            let holder = sanitize(holder);
            tracing::info!("{holder} holds the drill; standing by until it finishes or dies");
            self.show(ViewState::Standby);
        }
    }

    fn shown(&self) -> ViewState {
        self.0.lock().clone()
    }

    pub fn with_run<T>(&self, look: impl FnOnce(&Run) -> T) -> Option<T> {
        match self.shown() {
            ViewState::Starting | ViewState::Standby => None,
            ViewState::Running(session) => Some(session.upgrade()?.peek_at_run(look)),
            ViewState::Over(run) => Some(look(&run)),
        }
    }
}

impl RunSource for RunView {
    fn run(&self) -> Option<Run> {
        self.with_run(Run::clone)
    }

    fn ready(&self) -> bool {
        !matches!(self.shown(), ViewState::Starting)
    }
}
