//! Logging to stderr, as the `TROUPE_LOG` variable asks.

use tracing_subscriber::filter::{LevelFilter, Targets, filter_fn};
use tracing_subscriber::prelude::*;

use crate::output::console;

/// A daemon logs warnings by default, since it has no user to show them to.
pub(crate) fn init(is_daemon: bool) {
    let requested = std::env::var("TROUPE_LOG").ok().filter(|filter| !filter.is_empty());
    let targets = match requested.and_then(|filter| filter.parse::<Targets>().ok()) {
        Some(targets) => targets,
        // A target is a prefix, so this covers all of Troupe's crates.
        None if is_daemon => Targets::new().with_target("troupe", LevelFilter::WARN),
        None => return,
    };
    // rmcp logs whole messages, with no secret masked.
    let targets = targets.with_target("rmcp", LevelFilter::OFF);

    let filter = filter_fn(move |metadata| {
        // At any level, a line must say which session it is about.
        let names_session = metadata.is_span() && metadata.name() == "supervisor";
        names_session || targets.would_enable(metadata.target(), metadata.level())
    });
    let layer = tracing_subscriber::fmt::layer().with_writer(console::stderr);
    tracing_subscriber::registry().with(layer).with(filter).init();
}
