//! One agent, from a prompt to an answer.
//!
//! Like the `troupe` command, the examples take their model from your config or your keys.

use troupe_actors::{Error, Runtime, RuntimeOptions, SessionOptions};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let runtime = Runtime::start(RuntimeOptions::from_env(&[])?).await?;
    let session = runtime.open(SessionOptions::default()).await?;
    let result = session.run("Which crates does this workspace have?").await?;
    println!("{:?}: {}", result.outcome, result.answer);
    Ok(())
}
