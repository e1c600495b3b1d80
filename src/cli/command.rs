//! What every command needs: its error, its standard output and its runtime.

use std::io::Write;

use tokio::runtime::{Builder, Runtime};

use super::terminal;
use crate::cluster::ApiError;
use crate::common::text::sanitize;
use crate::journal::Verdict;

pub const EXIT_INCONCLUSIVE: u8 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum OutputFormat {
    Text,
    Json,
}

/// A command that could not do its work.
#[derive(Debug)]
pub struct CommandError {
    pub code: u8,
    pub message: String,
}

/// By default the value is the exit code.
pub type CommandResult<T = u8> = Result<T, CommandError>;

impl CommandError {
    pub fn usage(message: impl ToString) -> Self {
        Self { code: 2, message: message.to_string() }
    }

    pub fn cluster(message: impl ToString) -> Self {
        Self { code: 3, message: sanitize(&message.to_string()) }
    }

    pub fn from_api_error(server: &str) -> impl Fn(ApiError) -> Self {
        move |error| Self::cluster(error.describe_with_fix(server))
    }
}

/// `if_interrupted` is the code for a run that has not ended.
pub fn verdict_exit_code(verdict: Verdict, if_interrupted: u8) -> u8 {
    match verdict {
        Verdict::Pass => 0,
        Verdict::Fail => 1,
        Verdict::Inconclusive => EXIT_INCONCLUSIVE,
        Verdict::Interrupted => if_interrupted,
    }
}

/// Prints to standard output. A closed pipe is not an error: it returns false.
pub fn print(text: impl AsRef<[u8]>) -> CommandResult<bool> {
    terminal::copy_to_output_file(text.as_ref());
    print_streamed(|to| to.write_all(text.as_ref()))
}

pub fn print_streamed(
    write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> CommandResult<bool> {
    let mut stdout = std::io::BufWriter::new(std::io::stdout().lock());
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(CommandError::usage(format!("cannot write to standard output: {error}"))),
    }
}

pub fn new_runtime() -> CommandResult<Runtime> {
    Builder::new_current_thread().enable_all().build().map_err(CommandError::usage)
}

/// Runs the work on this thread. It does not wait for blocking tasks, such as a hung exec plugin.
pub fn block_on<T>(work: impl Future<Output = CommandResult<T>>) -> CommandResult<T> {
    let runtime = new_runtime()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}
