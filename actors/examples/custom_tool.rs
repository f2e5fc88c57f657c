//! A typed async function as a tool, an answer that fits a schema, and a rule of your own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_actors::tools::{Access, Context, ToolError};
use troupe_actors::{Prompt, Runtime, RuntimeOptions, Schema, SessionOptions, Verdict};

#[derive(Deserialize, JsonSchema)]
struct Query {
    /// Such as "bolt"
    part: String,
}

#[derive(Serialize, JsonSchema)]
struct Stock {
    count: u32,
}

async fn stock(query: Query, _: Context) -> Result<Stock, ToolError> {
    match query.part.as_str() {
        "bolt" => Ok(Stock { count: 120 }),
        "nut" => Ok(Stock { count: 75 }),
        other => Err(ToolError::failed(format!("we keep no {other}; there are bolt and nut"))),
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Order {
    part: String,
    count: u32,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = RuntimeOptions::from_env(&[])?
        .function("Stock", "How many of a part the warehouse has.", Access::Reads, stock)
        .rule(|run| {
            (run.tally().turns > 10).then(|| Verdict::Stop("this is taking too long".into()))
        });
    let runtime = Runtime::start(options).await?;
    let session = runtime.open(SessionOptions::default()).await?;

    let schema = Schema::new(schemars::schema_for!(Order).into())?;
    let result = session
        .run(Prompt::new("What must we order to have a nut for each bolt?").schema(schema))
        .await?;
    let answer = result.structured.ok_or_else(|| format!("no answer: {:?}", result.outcome))?;
    let Order { part, count } = serde_json::from_value(answer)?;
    println!("Order {count} of {part}");
    Ok(())
}
