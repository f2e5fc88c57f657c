//! What all the benchmarks share.

use std::time::{Duration, Instant};

use troupe_testkit::{Api, World};

/// Returns `full` under `cargo bench`, and `brief` under `cargo test`.
pub(crate) fn size<T>(full: T, brief: T) -> T {
    if std::env::args().any(|arg| arg == "--bench") { full } else { brief }
}

pub(crate) fn binary() -> String {
    std::env::var("TROUPE_BIN").unwrap_or(env!("CARGO_BIN_EXE_troupe").into())
}

pub(crate) fn world_on(api: Api) -> World {
    World::new(&binary(), api)
}

pub(crate) fn world() -> World {
    world_on(Api::Messages)
}

pub(crate) fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let started = Instant::now();
    let done = work();
    (started.elapsed(), done)
}

pub(crate) fn percentile(times: &[Duration], percent: usize) -> Duration {
    let mut times = times.to_vec();
    times.sort();
    times[(times.len() * percent).div_ceil(100) - 1]
}

pub(crate) fn median(times: &[Duration]) -> Duration {
    percentile(times, 50)
}

pub(crate) fn report(name: &str, times: Vec<Duration>) {
    println!(
        "{name}: median {:.2?}, 95th percentile {:.2?}",
        median(&times),
        percentile(&times, 95)
    );
}

/// Fills the project with `count` files of about a kilobyte, a hundred to a folder.
pub(crate) fn write_sources(world: &World, count: usize) {
    for number in 0..count {
        let line = |line| format!("let value_{line} = compute({number}, \"item {line}\");\n");
        let text =
            format!("fn function_{number}() {{\n{}}}\n", String::from_iter((0..25).map(line)));
        let kind = ["rs", "py", "js", "go"][number % 4];
        world.write(&format!("src/{}/{}/f{number}.{kind}", number / 10_000, number / 100), text);
    }
}
