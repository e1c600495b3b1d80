//! From the command line to one command, and from its result to the exit code.

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use super::args::{Cli, Command};
use super::command::{block_on, print};
use super::{audit, cleanup, control, report, run, shrink, status, terminal};
use crate::drill_file::SCHEMA;
use crate::objects::{ABORT_KEY, PAUSE_KEY};
use crate::program::wrapper;

pub fn main() -> ExitCode {
    if let [_, flag, program @ ..] = &Vec::from_iter(std::env::args_os())[..]
        && flag == wrapper::FLAG
    {
        return wrapper::main(program).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let result = match Cli::parse().command {
        Command::Run(args) => run::run(&args),
        Command::Status(args) => status::status(&args),
        Command::Audit(args) => audit::audit(&args),
        Command::Report(args) => report::report(&args),
        Command::Shrink(args) => shrink::shrink(&args),
        Command::Pause(cluster) => block_on(control::switch(&cluster, PAUSE_KEY, true)),
        Command::Unpause(cluster) => block_on(control::switch(&cluster, PAUSE_KEY, false)),
        Command::Abort(cluster) => block_on(control::switch(&cluster, ABORT_KEY, true)),
        Command::Cleanup(cluster) => block_on(cleanup::cleanup(&cluster)),
        Command::Schema => print(format!("{:#}\n", *SCHEMA)).map(|()| 0),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "upheaval", &mut script);
            print(script).map(|()| 0)
        }
    };
    terminal::end_progress();
    ExitCode::from(result.unwrap_or_else(|failure| {
        terminal::print_error(&failure.message);
        failure.code
    }))
}
