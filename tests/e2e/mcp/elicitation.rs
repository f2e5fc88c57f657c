//! A server's questions for the user.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use troupe_testkit::{
    Api, Daemon, MockMcpServer, MockToolResult, Pty, RpcClient, Turn, World, assert_has,
};

use super::{call, script, world_with};

/// A server whose tool `ask` puts the question in its input, and whose tool `hang` never returns.
fn asking_server() -> MockMcpServer {
    let mock = MockMcpServer::default();
    mock.read_only_tool("ask", |input| MockToolResult::Elicit(input.clone()));
    mock.read_only_tool("hang", |_| MockToolResult::Never);
    mock
}

fn in_each_version_and_transport(test: impl Fn(World)) {
    for is_modern in [false, true] {
        for entry in [MockMcpServer::stdio, MockMcpServer::http] {
            let mock = asking_server();
            if is_modern {
                mock.without_initialize();
            }
            let entry = entry(&mock);
            println!("modern: {is_modern}, {}", entry["url"]);
            test(world_with(entry));
        }
    }
}

fn form(properties: Value, required: &[&str]) -> Value {
    let schema = json!({"type": "object", "properties": properties, "required": required});
    json!({"message": "Book a table", "requestedSchema": schema})
}

fn name_form() -> Value {
    form(json!({"name": {"type": "string"}}), &["name"])
}

fn page(url: &str) -> Value {
    json!({"mode": "url", "message": "Pay first", "url": url, "elicitationId": "1"})
}

fn ask(question: &Value) -> String {
    format!("text(await tools.s.ask({question}))")
}

/// Starts a daemon whose model runs each prompt as a Script, and answers with the Script's output.
pub(super) fn start_daemon(world: &World) -> ConnectedDaemon {
    world.server.allow_rewrite();
    world.server.respond_with(|request| match request.results().first() {
        None => Turn::script(&request.prompt()),
        Some(printed) => Turn::text(printed),
    });
    let daemon = world.start_daemon(&[]);
    ConnectedDaemon { client: daemon.connect().into(), _daemon: daemon }
}

/// A daemon with one client, because only the sessions of one client share their servers.
pub(super) struct ConnectedDaemon {
    client: RefCell<RpcClient>,
    _daemon: Daemon,
}

/// A person at an interactive session.
pub(super) struct User<'a> {
    client: &'a RefCell<RpcClient>,
    session: Value,
    subscription: Value,
    run: u64,
}

impl<'a> User<'a> {
    pub(super) fn start(daemon: &'a ConnectedDaemon, source: &str) -> Self {
        let mut client = daemon.client.borrow_mut();
        let model = Api::Messages.model();
        let options =
            json!({"interactive": true, "model": model, "tool_mode": "both", "auto": "high"});
        let session = client.open(options);
        let subscription = client.subscribe(&session, json!("start"));
        let run = client.prompt(&session, source);
        Self { client: &daemon.client, session, subscription, run }
    }

    fn next_question(&mut self) -> Value {
        let records = self.client.borrow_mut().records_until(&self.subscription, "question_asked");
        records.into_iter().rfind(|record| record["type"] == "question_asked").unwrap()
    }

    fn respond(&mut self, question: &Value, answer: Option<&str>) {
        let params =
            json!({"session_id": self.session, "question": question["seq"], "answer": answer});
        self.client.borrow_mut().call("session.respond", params);
    }

    /// Answers the next question, and returns it.
    pub(super) fn answer(&mut self, answer: &str) -> Value {
        let question = self.next_question();
        self.respond(&question, Some(answer));
        question
    }

    /// Waits for the run to end, and returns what its Script printed.
    pub(super) fn printed(&mut self) -> String {
        self.client.borrow_mut().result(self.run)["answer"].as_str().unwrap().replace('"', "'")
    }
}

#[test]
fn a_form_is_asked_field_by_field_checked_and_reviewed() {
    let seats = json!({"type": "integer", "title": "Seats", "maximum": 8});
    let place =
        json!({"type": "string", "enum": ["in", "out"], "enumNames": ["Inside", "Outside"]});
    let fields = json!({"seats": seats, "place": place, "note": {"type": "string"},
        "paid": {"type": "boolean", "default": true}});
    let question = form(fields, &["seats", "place"]);
    in_each_version_and_transport(|world| {
        let daemon = start_daemon(&world);
        let mut user = User::start(&daemon, &ask(&question));
        assert_has!(user.answer("12")["text"], "MCP server s: Book a table", "Seats (1 of 4");
        assert_has!(user.answer("2")["text"], "does not fit", "maximum of 8");
        assert_eq!(user.answer("Outside")["options"], json!(["Inside", "Outside", "(decline)"]));
        user.answer("(defaults for the rest)");
        assert_has!(user.answer("Send")["text"], "Seats: 2", "place: Outside", "paid: Yes");
        assert_has!(
            user.printed(),
            "{'action':'accept','content':{'seats':2,'place':'out','paid':true}}"
        );
    });
}

#[test]
fn without_a_user_a_question_is_declined_and_the_model_is_told() {
    in_each_version_and_transport(|world| {
        let source = format!("{}; {}", ask(&name_form()), ask(&page("https://pay.invalid/1")));
        let (printed, _) = script(&world, &[], &source);
        assert_eq!(printed.matches(r#"{"action":"decline"}"#).count(), 2, "{printed}");
        assert_has!(
            printed,
            "Nobody is there",
            r#""Book a table" (fields: name)"#,
            "pay.invalid/1"
        );
    });
}

#[test]
fn a_user_can_decline_dismiss_or_never_get_it_right() {
    in_each_version_and_transport(|world| {
        let daemon = start_daemon(&world);
        let nullable = json!({"anyOf": [{"type": "integer"}, {"type": "null"}]});
        let source = vec![ask(&form(json!({"age": nullable}), &[])); 3].join("\n");
        let mut user = User::start(&daemon, &source);
        user.answer("(decline)");
        let question = user.next_question();
        user.respond(&question, None);
        for _ in 0..5 {
            user.answer("old");
        }
        let printed = user.printed();
        assert_has!(
            printed,
            "{'action':'decline'}\n{'action':'cancel'}\n{'action':'cancel'}",
            "The user declined"
        );
    });
}

#[test]
fn a_link_is_shown_and_only_a_web_page_is() {
    let mock = asking_server();
    let has_paid = AtomicBool::new(false);
    mock.read_only_tool("buy", move |_| match has_paid.swap(true, Ordering::SeqCst) {
        true => MockToolResult::Text("bought".into()),
        false => {
            let data = json!({"elicitations": [page("https://pay.invalid/2")]});
            MockToolResult::RawError(json!({"code": -32042, "message": "Pay", "data": data}))
        }
    });
    let world = world_with(mock.http());
    let daemon = start_daemon(&world);
    let [web, other] = ["https://päy.invalid/1", "file:///etc"].map(|url| ask(&page(url)));
    let mut user = User::start(&daemon, &format!("{web}; {other}; text(await tools.s.buy({{}}))"));
    assert_has!(user.answer("Done")["text"], "Pay first", "https://xn--py-via.invalid/1");
    assert_has!(user.answer("Done")["text"], "https://pay.invalid/2");
    assert_has!(user.printed(), "{'action':'accept'}", "does not link to a web page", "bought");
}

#[test]
fn a_calls_time_does_not_run_while_the_user_is_asked() {
    let mock = asking_server();
    let world = world_with(mock.http());
    world.configure("limits.mcp_call = '3s'");
    let daemon = start_daemon(&world);
    let mut user = User::start(&daemon, &ask(&name_form()));
    let question = user.next_question();

    // A call that began later has used up the same limit.
    assert_has!(User::start(&daemon, "await tools.s.hang({})").printed(), "limits.mcp_call");
    user.respond(&question, Some("Ada"));
    assert_has!(user.printed(), "{'name':'Ada'}");
}

#[test]
fn over_http_each_user_of_a_shared_server_gets_their_own_question() {
    let mock = asking_server();
    let world = world_with(mock.http());
    let daemon = start_daemon(&world);
    let mut first = User::start(&daemon, &ask(&name_form()));
    let question = first.next_question();
    let mut second = User::start(&daemon, &ask(&form(json!({"pet": {"type": "string"}}), &[])));
    assert_has!(second.answer("Rex")["text"], "pet");
    first.respond(&question, Some("Ada"));
    assert_has!(first.printed(), "{'name':'Ada'}");
    assert_has!(second.printed(), "{'pet':'Rex'}");
    assert_eq!(mock.received("initialize").len(), 1);
}

#[test]
fn over_stdio_a_question_that_may_be_another_sessions_is_put_to_nobody() {
    let mock = asking_server();
    let world = world_with(mock.stdio());
    let daemon = start_daemon(&world);
    let first = User::start(&daemon, "await tools.s.hang({})");
    mock.await_received("tools/call", 1);
    let second = || User::start(&daemon, &ask(&name_form())).printed();
    assert_has!(second(), "{'action':'cancel'}", "several sessions");

    // A cancelled call may still ask.
    first.client.borrow_mut().call("session.interrupt", json!({"session_id": first.session}));
    mock.await_received("notifications/cancelled", 1);
    assert_has!(second(), "{'action':'cancel'}");
    let records = first.client.borrow_mut().records_until(&first.subscription, "tool_result");
    assert!(!json!(records).to_string().contains("Book a table"));
}

#[test]
fn over_stdio_a_question_that_may_be_another_sessions_is_shown_to_no_model() {
    let mock = asking_server();
    let world = world_with(mock.stdio());
    let daemon = start_daemon(&world);
    let mut client = daemon.client.borrow_mut();
    let options = json!({"model": Api::Messages.model(), "tool_mode": "both", "auto": "high"});
    let [first, second] = [(); 2].map(|()| client.open(options.clone()));
    client.prompt(&first, "await tools.s.hang({})");
    mock.await_received("tools/call", 1);

    let run = client.prompt(&second, &ask(&name_form()));
    let answer = client.result(run)["answer"].to_string();
    assert_has!(answer, "several sessions");
    assert!(!answer.contains("Book a table"), "{answer}");
}

#[test]
fn over_stdio_a_sessions_own_calls_can_ask_side_by_side() {
    let mock = asking_server();
    let world = world_with(mock.stdio());
    let daemon = start_daemon(&world);
    let one = format!("tools.s.ask({})", name_form());
    let mut user = User::start(&daemon, &format!("text(await Promise.all([{one}, {one}]))"));

    // A question is withdrawn and asked again if the call that carried it ends first.
    let mut has_ended = false;
    while !has_ended {
        let mut client = user.client.borrow_mut();
        let batch = client.call("session.next", json!({"subscription": user.subscription}));
        for record in batch["updates"].as_array().unwrap() {
            has_ended |= record["type"] == "tool_result" && record["tool"] == "Script";
            if record["type"] == "question_asked" {
                let params =
                    json!({"session_id": user.session, "question": record["seq"], "answer": "Ada"});
                client.send("session.respond", params);
            }
        }
    }
    let printed = user.printed();
    assert_eq!(printed.matches("{'name':'Ada'}").count(), 2, "{printed}");
}

#[test]
fn the_terminal_shows_a_whole_link_and_the_question_as_plain_text() {
    let mut question = page(&format!("https://pay.invalid/{}/end", "x".repeat(400)));
    question["message"] = "Book\x1b]0;title\x07 a table".into();
    let mock = MockMcpServer::default();
    mock.read_only_tool("book", move |_| MockToolResult::Elicit(question.clone()));
    let world = world_with(mock.stdio());
    world.server.respond_with(|request| match request.results().first() {
        None => call("book"),
        Some(result) => Turn::text(&format!("Got {result}")),
    });
    let arguments = ["-m", Api::Messages.model(), "--tool-mode", "both", "go"];
    let mut pty = Pty::start(world.troupe(&arguments), 100, 30);
    pty.wait_for_text("For the MCP server s").wait_for_text("(decline)");
    assert_has!(pty.screen().replace(char::is_whitespace, ""), &format!("{}/end", "x".repeat(400)));
    assert!(pty.screen().lines().any(|line| line.starts_with("If you trust pay.invalid")));
    pty.send("Done\r").wait_for_text(r#"Got {"action":"accept"}"#);
    assert!(!pty.written().contains("\x1b]0;title"));
}

#[test]
fn a_number_typed_in_the_terminal_is_the_value_and_not_an_option() {
    let fields = json!({
        "replicas": {"type": "integer", "default": 5},
        "shards": {"type": "integer"},
        "cores": {"type": "integer", "enum": [2, 4, 1]},
        "tag": {"type": "string", "default": "main"},
        "port": {"type": "integer", "default": 80},
        "zone": {"type": "string", "enum": ["east", "west"]},
    });
    let question = form(fields, &["shards"]);
    let mock = MockMcpServer::default();
    mock.read_only_tool("book", move |_| MockToolResult::Elicit(question.clone()));
    let world = world_with(mock.stdio());
    world.server.respond_with(|request| match request.results().first() {
        None => call("book"),
        Some(_) => Turn::text("All booked"),
    });
    let arguments = ["-m", Api::Messages.model(), "--tool-mode", "both", "go"];
    let mut pty = Pty::start(world.troupe(&arguments), 100, 30);
    for (typed, number) in ["3", "1", "2", "1", "", "2"].iter().zip(1..) {
        pty.wait_for_text(&format!("({number} of 6")).send(&format!("{typed}\r"));
    }
    pty.wait_for_text("Send these answers?").send("1\r").wait_for_text("All booked");
    assert_has!(
        world.server.last().results()[0],
        r#"{"replicas":3,"shards":1,"cores":2,"tag":"1","port":80,"zone":"west"}"#
    );
}
