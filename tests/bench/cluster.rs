//! The throughput of one worker and of four, with a model that is slow.

use std::time::{Duration, Instant};

use troupe_testkit::{Nats, Turn};

use crate::measure::{size, world};

const SLOTS: usize = 16;
const TASKS: usize = 640;
/// The model's delay. A task has two responses, with a Script between them.
const RESPONSE: Duration = Duration::from_millis(500);

pub(crate) fn run() {
    let tasks = size(TASKS, SLOTS);
    let [one, four] = [1, 4].map(|workers| throughput(workers, tasks));
    println!("four workers give {:.2} times the throughput of one", four / one);
}

fn throughput(workers: usize, tasks: usize) -> f64 {
    let world = world();
    let nats = Nats::start();
    world.server.stop_recording();
    world.server.respond_with(|request| {
        std::thread::sleep(RESPONSE);
        if request.turn() == 1 {
            Turn::script("text(await tools.LS({}))")
        } else {
            Turn::text("done")
        }
    });
    // A budget puts the most load on the NATS server.
    world.write_fleet(tasks, "max_cost = 1000");
    let start = |number| world.worker(&nats, &format!("w{number}"), &format!("--slots {SLOTS}"));
    let _workers = Vec::from_iter((1..=workers).map(start));
    let started = Instant::now();
    world.run_with_nats(&nats, "fleet submit fleet.toml").expect(0);
    let seconds = started.elapsed().as_secs_f64();
    let kilobytes = nats.stored().len() / tasks / 1000;
    let rate = tasks as f64 / seconds;
    println!(
        "{workers} × {SLOTS} slots: {tasks} tasks in {seconds:.1} s, {rate:.1} a second; {kilobytes} KB stored for each"
    );
    rate
}
