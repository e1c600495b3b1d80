//! The loop of `shrink`: ask the search, run that try, and store its result.

use std::time::{Duration, Instant};

use super::subject::FailureToShrink;
use super::tries::TryRunner;
use super::{RECORD_FILE, Search, ShrinkArgs, ShrinkRecord, Try, progress};
use crate::cli::command::{CommandError, CommandResult, print};
use crate::cli::run_folders::read_run;
use crate::cli::{signals, terminal};
use crate::common::text::sanitize;
use crate::common::time::{between, format_duration};
use crate::journal::{CheckId, Run, storage};
use crate::report::SCHEDULE_FILE;
use crate::report::schedule::{replay_command, schedule_yaml};

fn search_state<'a>(subject: &FailureToShrink, record: &'a ShrinkRecord) -> Search<'a> {
    Search { faults: record.faults, repeats: subject.args.tries.into(), tries: &record.tries }
}

pub fn shrink(args: ShrinkArgs) -> CommandResult {
    let subject = FailureToShrink::read(args)?;
    let mut record = subject.load_or_new_record()?;
    let mut runner = TryRunner::new(&subject)?;
    let ending = run_tries(&subject, &mut record, &mut runner);
    runner.shut_down_runtime();
    terminal::clear_progress_display();
    if ending.is_ok() || !record.tries.is_empty() {
        let search = search_state(&subject, &record);
        let failed = progress::last_failing_try(search)
            .and_then(|number| read_run(&subject.try_folder(number)).ok());
        let replay = failed.and_then(|run| replay_command(&run, &subject.args.out));
        print(progress::final_summary(&subject, search, replay))?;
    }
    ending
}

/// Returns the exit code.
fn run_tries(
    subject: &FailureToShrink,
    record: &mut ShrinkRecord,
    runner: &mut TryRunner,
) -> CommandResult {
    let deadline = subject.args.budget.map(|budget| Instant::now() + budget);
    let mut has_consent = false;
    loop {
        let so_far = search_state(subject, record);
        let number = record.tries.len() + 1;
        // An earlier process may have begun this try, with other faults if --tries has changed since.
        let begun = record.under_way.clone().filter(|_| {
            !subject.has_own_cluster() && subject.try_folder(number).join(storage::FILE).exists()
        });
        let Some(faults) = begun.clone().or(so_far.plan().into_iter().next()) else {
            return Ok(if so_far.smallest_failing().is_some() { 0 } else { 4 });
        };
        let timed = record.tries.iter().map(|tried| Duration::from_millis(tried.millis));
        let longest = timed.clone().max().unwrap_or(subject.first_estimate);
        let mean = timed.sum::<Duration>().checked_div(number as u32 - 1).unwrap_or(longest);
        // A try that has begun is always finished, or the cluster would be left half-way.
        if begun.is_none() && deadline.is_some_and(|deadline| Instant::now() + longest > deadline) {
            let took = format_duration(longest);
            terminal::note(&format!(
                "--budget leaves no time for another try, which can take {took}; run the same command to continue"
            ));
            return Ok(4);
        }
        if !std::mem::replace(&mut has_consent, true) {
            runner.obtain_consent(number, &faults)?;
        }
        terminal::note(&progress::describe_try(subject, so_far, &faults, mean));
        record.under_way = Some(faults.clone());
        save_record_and_schedule(subject, record)?;
        let began = Instant::now();
        let Some(run) = runner.run(number, &faults, deadline)? else {
            terminal::note("stopped; run the same command to continue");
            return Ok(signals::exit_code(&runner.stop));
        };
        let is_done = record_try(subject, record, &run, &faults, began.elapsed());
        save_record_and_schedule(subject, record)?;
        if let Some(why) = reason_to_stop(&run).or((!is_done).then(|| run.verdict_reason())) {
            let message =
                format!("try {number}: {}\nRun the same command to continue.", sanitize(&why));
            return Err(CommandError { code: if run.aborted { 4 } else { 3 }, message });
        }
    }
}

/// Returns false if the try has no result, as when another process took its lease.
fn record_try(
    subject: &FailureToShrink,
    record: &mut ShrinkRecord,
    run: &Run,
    faults: &[usize],
    took: Duration,
) -> bool {
    let Some(ended) = run.ended else { return false };
    // The run may have ended before the schedule's own round, as in an earlier hop.
    let round = run.rounds.last().filter(|round| round.plan.hop == subject.schedule.hop);
    // A try that was resumed has taken longer than this process saw.
    let took =
        if subject.scenario.is_some() { took } else { took.max(between(run.started, ended)) };
    let millis = u64::try_from(took.as_millis()).unwrap_or(u64::MAX);
    let done = Try::from_round(round, &subject.check, faults, millis);
    terminal::note(&progress::describe_try_result(subject, &done, &run.verdict_reason()));
    record.tries.push(done);
    record.under_way = None;
    true
}

/// Why no further try may start, such as an abort, a `reset` that failed, or a target that someone else has changed.
fn reason_to_stop(run: &Run) -> Option<String> {
    let changed = run.rounds.last().and_then(|round| round.check(&CheckId::TargetKept));
    run.final_check.as_ref().or(changed).map(|check| check.message.clone())
}

fn save_record_and_schedule(subject: &FailureToShrink, record: &ShrinkRecord) -> CommandResult<()> {
    let json = serde_json::to_string(record).map_err(CommandError::usage)?;
    subject.write(RECORD_FILE, json + "\n")?;
    let search = search_state(subject, record);
    let Some(best) = search.smallest_failing() else { return Ok(()) };
    let comment = progress::describe_best_schedule(subject, search, best);
    let alone = subject.drill.duration.is_some();
    subject
        .write(SCHEDULE_FILE, schedule_yaml(&subject.schedule_with_only(best), alone, &[comment]))
}
