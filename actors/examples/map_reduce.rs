//! A fleet: one agent reads each file, and one more joins what they found.

use troupe_actors::fleet::{FleetOptions, FleetPlan, FleetTask, FleetUpdate};
use troupe_actors::{Error, Runtime, RuntimeOptions};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let read = |file| {
        FleetTask::new(
            format!("read-{file}"),
            format!("Read {file}, and give its point in a line."),
        )
    };
    let maps = ["README.md", "ARCHITECTURE.md", "Cargo.toml"].map(read);
    let reduce = FleetTask::new("sum-up", "Describe this project in a sentence.").needs("read-*");
    let plan = FleetPlan::new(maps.into_iter().chain([reduce]));

    let runtime = Runtime::start(RuntimeOptions::from_env(&[])?).await?;
    let fleet = runtime.start_fleet(plan, FleetOptions::default()).await?;
    let mut updates = fleet.subscribe();
    while let Some(update) = updates.next().await {
        if let FleetUpdate::Ended(task) = update {
            println!("{}: {}", task.task, task.message().unwrap_or(&task.answer));
        }
    }
    let result = fleet.wait().await?;
    println!("{:?}: {} of {} tasks", result.outcome, result.progress.done, result.tasks.len());
    Ok(())
}
