//! Arguments, signals, the terminal, and the wiring of everything else.

mod args;
mod audit;
mod cleanup;
mod control;
mod report;
mod run;
mod saved;
mod signals;
pub mod simulation;
mod status;
mod terminal;

use std::{io::Write, process::ExitCode, time::Duration};

use clap::{CommandFactory, Parser};

use self::args::{Cli, ClusterArgs, Command};
use crate::{
    cluster::{
        Api, Error,
        world::{RealWorld, World},
    },
    config,
    drill::{
        observe::{ABORT_KEY, PAUSE_KEY},
        text::plain,
    },
};

/// For a call that fails in a way that may pass.
const PATIENCE: Duration = Duration::from_secs(6);

/// A command that could not do its work.
#[derive(Debug)]
struct Failure {
    code: u8,
    message: String,
}

impl Failure {
    fn usage(message: impl ToString) -> Self {
        Self { code: 2, message: message.to_string() }
    }

    fn cluster(message: impl ToString) -> Self {
        Self { code: 3, message: plain(&message.to_string()) }
    }

    fn of_call(server: &str) -> impl Fn(Error) -> Self {
        move |error| Self::cluster(error.advice(server))
    }
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(args) => run::run(&args),
        Command::Status(args) => status::status(&args),
        Command::Audit(args) => audit::audit(&args),
        Command::Report { folders } => report::report(&folders),
        Command::Pause(cluster) => block_on(control::switch(&cluster, PAUSE_KEY, true)),
        Command::Unpause(cluster) => block_on(control::switch(&cluster, PAUSE_KEY, false)),
        Command::Abort(cluster) => block_on(control::switch(&cluster, ABORT_KEY, true)),
        Command::Cleanup(cluster) => block_on(cleanup::cleanup(&cluster)),
        Command::Schema => print(format!("{:#}\n", config::schema())).map(|()| 0),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "upheaval", &mut script);
            print(script).map(|()| 0)
        }
    };
    ExitCode::from(result.unwrap_or_else(|failure| {
        terminal::complain(&failure.message);
        failure.code
    }))
}

/// To standard output. A reader that has gone away is no error.
fn print(text: impl AsRef<[u8]>) -> Result<(), Failure> {
    print_while_read(text).map(drop)
}

/// False once the reader has gone away.
fn print_while_read(text: impl AsRef<[u8]>) -> Result<bool, Failure> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::usage(format!("cannot write to standard output: {error}"))),
    }
}

/// On one thread. It does not wait for a blocking task, such as a hung exec plugin, on the way out.
fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Failure::usage)?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

async fn real_world(cluster: &ClusterArgs) -> Result<RealWorld, Failure> {
    RealWorld::open(cluster.access()).await.map_err(Failure::cluster)
}

/// With the server's address, for messages.
async fn connect(cluster: &ClusterArgs) -> Result<(Api, String), Failure> {
    let world = real_world(cluster).await?;
    Ok((Api::new(world.api()), world.server()))
}
