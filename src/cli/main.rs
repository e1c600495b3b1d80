//! From the command line to one command, and from its result to the exit code.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, ValueEnum};
use terminal_size::{Width, terminal_size_of};

use super::args::{Cli, Command};
use super::command::{CommandError, block_on, print};
use super::terminal::LogFormat;
use super::{
    audit, cleanup, control, init, lab, rehearse, report, run, shrink, status, terminal, verbosity,
};
use crate::cluster::objects::{ABORT_KEY, PAUSE_KEY};
use crate::common::clock::Clock;
use crate::common::input::display_name;
use crate::drill::file::SCHEMA;
use crate::sim::setup::Scenario;
use crate::supervisor::program::wrapper;

/// Turns `--simulate SCENARIO` into `--simulate=SCENARIO`. The value is optional, so clap would take
/// it for the drill file.
fn join_simulate_value(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut joined = Vec::<OsString>::new();
    for word in words {
        let is_scenario = || {
            word.to_str().is_some_and(|word| Scenario::from_str(word, true).is_ok())
                && !Path::new(&word).is_file()
        };
        match joined.last_mut() {
            Some(flag) if flag == "--simulate" && is_scenario() => flag.extend(["=".into(), word]),
            _ => joined.push(word),
        }
    }
    joined
}

pub fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    if let [flag, program @ ..] = &arguments[..]
        && flag == wrapper::FLAG
    {
        return wrapper::main(program).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    if let Some(outcome) = crate::lab::run_internal_command(&arguments) {
        return outcome
            .inspect_err(|why| terminal::print_error(why))
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    crate::common::redact::remember_environment();
    let Cli { command, verbosity } = Cli::parse_from(join_simulate_value(std::env::args_os()));
    verbosity.install();
    verbosity::filter_from_environment().err().inspect(|why| terminal::warn(why));
    if let Some((Width(width), _)) = terminal_size_of(std::io::stdout()) {
        crate::report::set_terminal_width(width.into());
    }
    // A drill logs by its own clock, which may be a simulated one.
    if !matches!(command, Command::Run(_) | Command::Shrink(_)) {
        terminal::start_logging(LogFormat::Plain, Clock::new(jiff::Timestamp::now), None);
    }
    let result = match command {
        Command::Init(args) => block_on(init::init(&args)),
        Command::Run(args) => run::run(&args),
        Command::Lab(command) => block_on(lab::lab(command)),
        Command::Rehearse(args) => rehearse::rehearse(&args),
        Command::Status(args) => status::status(&args),
        Command::Audit(args) => audit::audit(&args),
        Command::Report(args) => report::report(&args),
        Command::Shrink(args) => shrink::shrink(*args),
        Command::Pause(cluster) => block_on(control::set_control_key(&cluster, PAUSE_KEY, true)),
        Command::Unpause(cluster) => block_on(control::set_control_key(&cluster, PAUSE_KEY, false)),
        Command::Abort(cluster) => block_on(control::set_control_key(&cluster, ABORT_KEY, true)),
        Command::Cleanup(cluster) => block_on(cleanup::cleanup(&cluster)),
        Command::Schema => print(format!("{:#}\n", *SCHEMA)).map(|_| 0),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "upheaval", &mut script);
            print(script).map(|_| 0)
        }
        Command::ManPages { folder } => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
            .map(|()| 0)
            .map_err(|error| {
                CommandError::usage(format!("cannot write in {}: {error}", display_name(&folder)))
            }),
    };
    terminal::clear_progress_display();
    ExitCode::from(result.unwrap_or_else(|failure| {
        terminal::print_error(&failure.message);
        failure.code
    }))
}
