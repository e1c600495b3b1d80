//! How much a command says: `-q`, `-v` and `RUST_LOG`.

use std::sync::OnceLock;

use clap::Args;
use tracing::Level;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

use crate::report::Detail;

const OWN_TARGET: &str = "upheaval";

#[derive(Debug, Clone, Copy, Default, Args)]
pub struct Verbosity {
    /// Write only errors to standard error
    #[arg(long, short, global = true, help_heading = "Output")]
    quiet: bool,
    /// Log every change, and give the whole summary. Twice: every list and write too
    #[arg(long, short, global = true, action = clap::ArgAction::Count, conflicts_with = "quiet", help_heading = "Output")]
    verbose: u8,
}

static INSTALLED: OnceLock<Verbosity> = OnceLock::new();

impl Verbosity {
    pub fn install(self) {
        INSTALLED.get_or_init(|| self);
    }
}

fn current_verbosity() -> Verbosity {
    INSTALLED.get().copied().unwrap_or_default()
}

pub fn is_verbose() -> bool {
    current_verbosity().verbose > 0
}

pub fn summary_detail() -> Detail {
    if is_verbose() { Detail::Full } else { Detail::Brief }
}

/// Whether a line of this level belongs on standard error.
pub fn logs_level(level: Level) -> bool {
    log_filter(Level::INFO).would_enable(OWN_TARGET, &level)
}

/// An error if `RUST_LOG` is set to something that cannot be read.
pub fn filter_from_environment() -> Result<Targets, String> {
    let text = std::env::var("RUST_LOG").unwrap_or_default();
    let directives = text.split(',').map(str::trim).filter(|directive| !directive.is_empty());
    match Vec::from_iter(directives).join(",") {
        text if text.is_empty() => Ok(Targets::new()),
        text => text.parse().map_err(|error| format!("RUST_LOG is ignored ({error})")),
    }
}

/// A flag outranks `RUST_LOG`. A library logs only if it is named there, since its lines may hold a
/// URL or a header.
pub fn log_filter(default_level: Level) -> Targets {
    let level = match current_verbosity() {
        Verbosity { quiet: true, .. } => Level::ERROR,
        Verbosity { verbose: 1, .. } => Level::DEBUG,
        Verbosity { verbose: 2.., .. } => Level::TRACE,
        Verbosity { .. } => {
            let asked = filter_from_environment().unwrap_or_default();
            let level = asked.default_level().unwrap_or(LevelFilter::from_level(default_level));
            return Targets::new().with_target(OWN_TARGET, level).with_targets(&asked);
        }
    };
    Targets::new().with_target(OWN_TARGET, level)
}
