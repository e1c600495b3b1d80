//! Standard error: log lines, the live display and the question.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use indicatif::{ProgressBar, ProgressStyle};
use terminal_size::{Width, terminal_size_of};
use tracing::{Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use super::verbosity;
use crate::common::background_writer::BackgroundWriter;
use crate::common::clock::Clock;
use crate::common::text::{sanitize, truncate_to};
use crate::common::time::after;
use crate::journal::Run;
use crate::report;
use crate::supervisor::RunView;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
    /// Text with no live display, which could follow only one run.
    #[value(skip)]
    Plain,
}

static PROGRESS_DISPLAY: OnceLock<ProgressBar> = OnceLock::new();
static WRITER: OnceLock<BackgroundWriter> = OnceLock::new();
static OUTPUT_FILE: OnceLock<File> = OnceLock::new();

/// From now on the file gets a copy of standard output and standard error.
pub fn copy_output_to(file: File) {
    OUTPUT_FILE.get_or_init(|| file);
}

pub fn copy_to_output_file(bytes: &[u8]) {
    // A full disk must not stop the original from being printed.
    let _ = OUTPUT_FILE.get().map(|mut file| file.write_all(bytes));
}

/// From now on a line that standard error does not take in time is dropped, and the drill goes on.
pub fn log_in_the_background() {
    WRITER.get_or_init(|| BackgroundWriter::start(Duration::from_secs(2)));
}

struct StderrLogWriter;

impl Write for StderrLogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = bytes.to_vec();
        let print = move || {
            copy_to_output_file(&line);
            let write = || io::stderr().write_all(&line);
            PROGRESS_DISPLAY.get().map_or_else(write, |display| display.suspend(write))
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
        write!(to, "{:.3}", self.wall_time())
    }
}

/// For a person at a terminal: the time of day, and a level only where it matters.
struct TerminalLineFormat(Clock);

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static>
    FormatEvent<S, N> for TerminalLineFormat
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut to: Writer<'_>,
        event: &tracing::Event<'_>,
    ) -> std::fmt::Result {
        let mut line = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        }
        .to_owned();
        context.format_fields(Writer::new(&mut line), event)?;
        let lead = self.0.wall_time().strftime("%H:%M:%S ").to_string();
        to.write_str(&report::wrap_text(&lead, &line, stderr_width()))
    }
}

fn stderr_width() -> usize {
    terminal_size_of(io::stderr()).map_or(usize::MAX, |(Width(width), _)| width.into())
}

/// With a `view`, a terminal also shows how far the run is.
pub fn start_logging(format: LogFormat, clock: Clock, view: Option<&RunView>) {
    let is_terminal = format != LogFormat::Json && io::stderr().is_terminal();
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| StderrLogWriter)
        .with_ansi(false)
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Json => {
            lines.with_timer(clock).with_target(false).json().flatten_event(true).boxed()
        }
        _ if is_terminal => lines.event_format(TerminalLineFormat(clock)).boxed(),
        _ => lines.with_timer(clock).with_target(false).boxed(),
    };
    // JSON is for programs, which can drop what they do not want.
    let default_level = if format == LogFormat::Json { Level::DEBUG } else { Level::INFO };
    let is_first = tracing_subscriber::registry()
        .with(lines.with_filter(verbosity::log_filter(default_level)))
        .try_init()
        .is_ok();
    let is_live =
        is_first && is_terminal && format == LogFormat::Text && verbosity::logs_level(Level::INFO);
    if let Some(view) = view.filter(|_| is_live) {
        show_progress(view.clone());
    }
}

fn show_progress(view: RunView) {
    let style = ProgressStyle::with_template("{spinner} {msg}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let display = PROGRESS_DISPLAY.get_or_init(|| ProgressBar::new_spinner().with_style(style));
    std::thread::spawn(move || {
        // The run's clock may be a simulated one, so the timers go on from its latest entry.
        let mut latest = (jiff::Timestamp::MIN, Instant::now());
        let mut lines_of = |run: &Run| {
            if latest.0 != run.last_entry {
                latest = (run.last_entry, Instant::now());
            }
            report::live_status_lines(run, after(latest.0, latest.1.elapsed()))
        };
        while !display.is_finished() {
            if let Some(lines) = view.with_run(&mut lines_of) {
                // A line that wraps could not be erased.
                let fitted =
                    lines.iter().map(|line| truncate_to(line, stderr_width().saturating_sub(4)));
                display.set_message(Vec::from_iter(fitted).join("\n  "));
                display.tick();
            }
            std::thread::sleep(Duration::from_millis(120));
        }
    });
}

/// Also waits for the lines that are still queued, unless standard error hangs.
pub fn clear_progress_display() {
    let clear = || {
        PROGRESS_DISPLAY.get().into_iter().for_each(ProgressBar::finish_and_clear);
        Ok(())
    };
    let _ = WRITER.get().map_or_else(clear, |writer| writer.submit_and_wait(clear));
}

fn print_line(level: Level, line: &str) {
    if level == Level::ERROR || verbosity::logs_level(level) {
        let line = format!("{line}\n");
        copy_to_output_file(line.as_bytes());
        // If standard error is closed, only the exit code is left to tell.
        let _ = io::stderr().write_all(line.as_bytes());
    }
}

pub fn note(line: &str) {
    print_line(Level::INFO, line);
}

pub fn warn(line: &str) {
    print_line(Level::WARN, &format!("warning: {}", sanitize(line)));
}

pub fn print_error(message: &str) {
    print_line(Level::ERROR, &format!("error: {}", message.trim_end()));
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn ask_to_proceed(plan: String) -> BoxFuture<'static, bool> {
    let answer = tokio::task::spawn_blocking(move || {
        write!(io::stderr(), "{plan}\nA drill can destroy this cluster. Go ahead? [y/N] ")?;
        io::stdin().lines().next().unwrap_or(Ok(String::new()))
    });
    Box::pin(async {
        matches!(answer.await, Ok(Ok(line)) if matches!(line.trim().to_lowercase().as_str(), "y" | "yes"))
    })
}
