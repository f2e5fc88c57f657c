//! Move 151 tickets through an MCP server, and verify each.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use troupe_testkit::{MockMcpServer, MockToolResult, Request, Turn};

use super::{RunCost, calls, world_with};

const TICKETS: usize = 151;
const PAGE: usize = 16;
/// How many calls the direct model makes in one response.
const BATCH: usize = 10;

const SCRIPT: &str = "
const first = await tools.tracker.list({page: 1})
const rest = await Promise.all(Array.from({length: first.pages - 1}, (_, n) => tools.tracker.list({page: n + 2})))
const checks = await Promise.all([first, ...rest].flatMap(page => page.tickets).map(async ({id}) => {
  await tools.tracker.move({id, to: 'done'})
  return (await tools.tracker.get({id})).column == 'done'
}))
text(checks.filter(Boolean).length, 'verified')";

pub(super) fn measure() {
    let script = |request: &Request, turn| match turn {
        0 => Turn::script("text(await tools.ToolSearch({query: 'tracker'}))"),
        1 => Turn::script(SCRIPT),
        _ => Turn::text(request.results().pop().unwrap().lines().next().unwrap()),
    };
    assert_eq!(run("script", "script", move |request| script(request, request.turn())), 2);

    run("script", "script, after a search", move |request| script(request, request.turn() - 1));
    run("direct", "direct", direct);
}

fn run(mode: &str, label: &str, model: impl Fn(&Request) -> Turn + Send + Sync + 'static) -> usize {
    let server = MockMcpServer::default();
    let columns = Arc::new(Mutex::new(vec!["review".to_owned(); TICKETS]));
    let ticket = |id: usize, column: &str| json!({"id": id, "title": format!("Ticket number {id}"), "column": column});
    let number = |value: &Value| value.as_u64().unwrap() as usize;
    let [listed, moved, read] = [(); 3].map(|()| columns.clone());
    server.read_only_tool("list", move |input| {
        let columns = listed.lock().unwrap();
        let start = (number(&input["page"]) - 1) * PAGE;
        let tickets = (start..TICKETS.min(start + PAGE)).map(|id| ticket(id, &columns[id]));
        MockToolResult::Json(
            json!({"pages": TICKETS.div_ceil(PAGE), "tickets": Vec::from_iter(tickets)}),
        )
    });
    server.tool("move", move |input| {
        moved.lock().unwrap()[number(&input["id"])] = input["to"].as_str().unwrap().into();
        MockToolResult::Text("moved".into())
    });
    server.read_only_tool("get", move |input| {
        MockToolResult::Json(ticket(
            number(&input["id"]),
            &read.lock().unwrap()[number(&input["id"])],
        ))
    });

    let cost = RunCost::measure(&world_with("tracker", &server), mode, model);
    assert!(columns.lock().unwrap().iter().all(|column| column == "done"));
    assert_eq!((&*cost.answer, server.received("tools/call").len()), ("151 verified", 312));

    cost.print("151 tickets", label);
    cost.requests
}

fn direct(request: &Request) -> Turn {
    let values = Vec::from_iter(
        request.results().iter().filter_map(|result| serde_json::from_str::<Value>(result).ok()),
    );
    let tickets =
        Vec::from_iter(values.iter().filter_map(|value| value["tickets"].as_array()).flatten());
    let batches = Vec::from_iter(tickets.chunks(BATCH));
    match request.turn() {
        1 => Turn::call("ToolSearch", json!({"query": "tracker"})),
        2 => Turn::call("mcp__tracker__list", json!({"page": 1})),
        3 => calls(
            "mcp__tracker__list",
            (2..=values[0]["pages"].as_u64().unwrap()).map(|page| json!({"page": page})),
        ),
        turn if let Some(batch) = batches.get(turn - 4) => calls(
            "mcp__tracker__move",
            batch.iter().map(|ticket| json!({"id": ticket["id"], "to": "done"})),
        ),
        turn if let Some(batch) = batches.get(turn - 4 - batches.len()) => {
            calls("mcp__tracker__get", batch.iter().map(|ticket| json!({"id": ticket["id"]})))
        }
        _ => Turn::text(&format!(
            "{} verified",
            values.iter().filter(|value| value["column"] == "done").count()
        )),
    }
}
