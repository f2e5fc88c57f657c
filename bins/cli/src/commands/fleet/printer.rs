//! Prints a fleet in the format that the user asked for, wherever the fleet runs.

use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::json;
use troupe_actors::fleet::{FleetPlan, FleetResult, FleetUpdate, StoredFleet};

use super::args::FleetFormat;
use super::target::FleetTarget;
use super::{results, text};
use crate::error::CliError;
use crate::output::fleet_progress::FleetProgressPrinter;
use crate::output::result::exit_code;
use crate::output::{console, ignore_closed_pipe, print_json, print_styled};

/// Prints a running fleet's progress on stderr, and its results on stdout.
pub(super) struct FleetPrinter<'a> {
    target: &'a FleetTarget,
    format: FleetFormat,
    progress: FleetProgressPrinter,
    /// Whether a signal has cancelled the write of a result.
    has_lost_output: bool,
}

impl<'a> FleetPrinter<'a> {
    pub(super) fn new(target: &'a FleetTarget, format: FleetFormat) -> Self {
        let progress = FleetProgressPrinter::new(target.id());
        Self { target, format, progress, has_lost_output: false }
    }

    /// In the JSON format, a task's result is printed as soon as the task ends.
    pub(super) fn show(&mut self, update: &FleetUpdate) -> io::Result<()> {
        self.progress.show(update);
        let (report, is_earlier) = match (self.format, update) {
            (FleetFormat::Json, FleetUpdate::Ended(report)) => (report, false),
            (FleetFormat::Json, FleetUpdate::Earlier(report)) => (report, true),
            _ => return Ok(()),
        };

        let object = results::task_result_json(self.target.id(), report, is_earlier);
        match self.progress.without_status_line(|| print_json(&object)) {
            Err(error) if console::was_interrupted(&error) => self.has_lost_output = true,
            printed => printed?,
        }
        Ok(())
    }

    /// Prints the results and a summary, and returns the exit code.
    pub(super) fn finish(self, result: &FleetResult) -> Result<ExitCode, CliError> {
        let Self { target, format, progress, has_lost_output } = self;
        drop(progress);

        let summary = text::run_summary(target, result);
        match format {
            FleetFormat::Text => {
                print_styled(&format!("\n{}\n{summary}", text::task_table(target, &result.tasks)))?
            }
            FleetFormat::Json => {}
            FleetFormat::Csv => ignore_closed_pipe(results::print_results_csv(&result.tasks))?,
        }
        if format != FleetFormat::Text {
            let _ = write!(console::stderr(), "{summary}");
        }

        if has_lost_output {
            return Err(CliError::Interrupted);
        }
        Ok(exit_code(&result.outcome).into())
    }
}

pub(super) fn print_plan(plan: &FleetPlan, format: FleetFormat) -> Result<(), CliError> {
    match format {
        FleetFormat::Text => print_styled(&text::plan_table(plan)),
        FleetFormat::Json => {
            let mut objects = plan.tasks.iter().map(results::planned_task_json);
            ignore_closed_pipe(objects.try_for_each(|object| print_json(&object)))
        }
        FleetFormat::Csv => ignore_closed_pipe(results::print_plan_csv(plan)),
    }
}

pub(super) fn print_status(
    target: &FleetTarget,
    fleet: &StoredFleet,
    format: FleetFormat,
) -> Result<(), CliError> {
    match format {
        FleetFormat::Text => {
            let table = text::task_table(target, &fleet.tasks);
            print_styled(&format!("{table}\n{}", text::status_summary(target, fleet)))
        }
        FleetFormat::Json => {
            let mut objects = fleet
                .tasks
                .iter()
                .map(|report| results::task_result_json(&fleet.id, report, false));
            ignore_closed_pipe(objects.try_for_each(|object| print_json(&object)))
        }
        FleetFormat::Csv => ignore_closed_pipe(results::print_results_csv(&fleet.tasks)),
    }
}

/// Prints the name of a fleet that this process does not follow.
pub(super) fn print_detached(id: &str, format: FleetFormat) -> Result<(), CliError> {
    match format {
        FleetFormat::Json => {
            ignore_closed_pipe(print_json(&json!({"type": "detached", "fleet_id": id})))
        }
        FleetFormat::Text | FleetFormat::Csv => print_styled(&format!("{id}\n")),
    }
}

pub(super) fn print_cancelled(target: &FleetTarget, was_running: bool) -> Result<(), CliError> {
    let id = target.id();
    if was_running {
        print_styled(&format!("Fleet {id} has stopped. To go on: {}\n", target.command("resume")))
    } else {
        print_styled(&format!("Fleet {id} is not running.\n"))
    }
}
