//! Standard error: log lines, the live display and the question.

use std::io;
use std::io::{IsTerminal, Write};
use std::sync::OnceLock;
use std::time::Duration;

use futures::future::BoxFuture;
use indicatif::{ProgressBar, ProgressStyle};
use tracing::Level;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::background_writer::BackgroundWriter;
use crate::clock::Clock;
use crate::report;
use crate::supervisor::RunView;
use crate::text::sanitize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
    /// Text with no live display, which could follow only one run.
    #[value(skip)]
    Plain,
}

static DISPLAY: OnceLock<ProgressBar> = OnceLock::new();
static WRITER: OnceLock<BackgroundWriter> = OnceLock::new();

/// From now on a line that standard error does not take in time is dropped, and the drill goes on.
pub fn log_in_the_background() {
    WRITER.get_or_init(|| BackgroundWriter::start(Duration::from_secs(2)));
}

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = bytes.to_vec();
        let print = move || {
            let write = || io::stderr().write_all(&line);
            DISPLAY.get().map_or_else(write, |display| display.suspend(write))
        };
        match WRITER.get() {
            Some(writer) => writer.submit(move || drop(print())),
            None => print(),
        }
        .map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FormatTime for Clock {
    fn format_time(&self, to: &mut Writer<'_>) -> std::fmt::Result {
        write!(to, "{:.3}", self.wall())
    }
}

/// Only our own lines: a library's might hold a URL or a header.
pub fn start_logging(format: LogFormat, clock: Clock, view: &RunView) {
    let live = format == LogFormat::Text && io::stderr().is_terminal();
    let colour = live && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| Stderr)
        .with_timer(clock)
        .with_target(false)
        .with_ansi(colour)
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Text | LogFormat::Plain => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let level = if live || format == LogFormat::Plain { Level::INFO } else { Level::DEBUG };
    let ours = Targets::new().with_target("upheaval", level);
    if tracing_subscriber::registry().with(lines.with_filter(ours)).try_init().is_ok() && live {
        show_progress(view.clone());
    }
}

fn show_progress(view: RunView) {
    let style = ProgressStyle::with_template("{spinner} {msg}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let display = DISPLAY.get_or_init(|| ProgressBar::new_spinner().with_style(style));
    std::thread::spawn(move || {
        while !display.is_finished() {
            if let Some(lines) = view.with_run(report::live) {
                display.set_message(lines.join("\n  "));
                display.tick();
            }
            std::thread::sleep(Duration::from_millis(120));
        }
    });
}

/// Also waits for the lines that are still queued, unless standard error hangs.
pub fn end_progress() {
    let clear = || {
        DISPLAY.get().into_iter().for_each(ProgressBar::finish_and_clear);
        Ok(())
    };
    let _ = WRITER.get().map_or_else(clear, |writer| writer.run(clear));
}

pub fn note(line: &str) {
    // Where standard error is gone, the exit code has to do.
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn warn(line: &str) {
    note(&format!("warning: {}", sanitize(line)));
}

pub fn print_error(message: &str) {
    end_progress();
    note(&format!("error: {}", message.trim_end()));
}

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn ask(plan: String) -> BoxFuture<'static, bool> {
    let answer = tokio::task::spawn_blocking(move || {
        write!(io::stderr(), "{plan}\nA drill can destroy this cluster. Go ahead? [y/N] ")?;
        io::stdin().lines().next().unwrap_or(Ok(String::new()))
    });
    Box::pin(async {
        matches!(answer.await, Ok(Ok(line)) if matches!(line.trim().to_lowercase().as_str(), "y" | "yes"))
    })
}
