//! The list of calls that were not allowed.

use serde_json::json;

use super::harness::{Harness, call, prompt_and_turn, say, script};
use crate::*;

#[tokio::test(start_paused = true)]
async fn a_result_lists_the_refused_calls_of_its_own_run_and_its_sub_agents() {
    let program = "await tools.Create({file_path: 'top', content: ''}).catch(() => {})
                   await tools.Read({file_path: 'absent'}).catch(() => {})
                   await tools.Task({prompt: 'middle'})";
    let harness = Harness::with_policy(move |transcript| match prompt_and_turn(transcript) {
        ("go", 0) => script(program),
        ("middle", 0) => call("Task", json!({"prompt": "deep"})),
        ("deep", 0) => call("Execute", json!({"command": "touch deep"})),
        _ => say("done"),
    });
    let harness = harness.with_setting("auto=read-only");
    let (_runtime, session) = harness.open(harness.options()).await;
    let result = session.run("go").await.unwrap();
    let [own, deep] = &result.refused[..] else { panic!("{:?}", result.refused) };
    assert_eq!((&*own.tool, own.needs), ("Create", Some(Autonomy::Low)));
    assert_eq!(&own.agent, session.id());
    assert!(deep.label.contains("touch deep") && &deep.agent != session.id(), "{deep:?}");

    assert!(session.run("again").await.unwrap().refused.is_empty());
    assert_eq!(session.stop().await.unwrap().refused.len(), 2);
}
