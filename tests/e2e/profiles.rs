//! What a user's profile changes in a request.

use troupe_testkit::assert_has;

use crate::{done, world};

#[test]
fn a_family_gets_its_own_prompt_descriptions_and_mode() {
    let world = world();
    world.configure(
        "[models.'claude-*']
         prompt = 'Be terse. Edit with {edit_tool}.'
         extra_prompt = 'Answer in Welsh.'
         tool_mode = 'both'
         tool_descriptions = { Grep = 'Find it.', Read = 'Overruled.', Script = 'Run it.' }
         [models.'claude-opus-5-5']
         tool_descriptions.Read = 'Open it.'",
    );
    world.exec(&["hi"], [done()]).expect(0);
    let request = world.server.last().json;
    assert_eq!(request["system"][0]["text"], "Be terse. Edit with Edit.\n\nAnswer in Welsh.");

    let script = request["tools"][0]["description"].as_str().unwrap();
    assert_has!(script, "Run it.\n\ndeclare", "// Open it.\nRead(", "// Find it.\nGrep(");
    assert_eq!(request["tools"][1]["description"], "Open it.");

    world.server.allow_rewrite();
    world.exec(&["-m", "openai/gpt-6.2-sol", "hi"], [done()]).expect(0);
    assert!(!world.server.last().body.contains("Welsh"));
}

#[test]
fn a_changed_profile_leaves_a_stored_sessions_prefix_alone() {
    let world = world();
    world.exec(&["hi"], [done()]).expect(0);
    world.configure("models.'*'.extra_prompt = 'Answer in Welsh.'");
    world.exec(&["-c", "more"], [done()]).expect(0);
    assert!(!world.server.last().body.contains("Welsh"));
}

#[test]
fn a_description_of_no_tool_is_an_error() {
    let world = world();
    world.configure("models.'*'.tool_descriptions.Gerp = 'Find it.'");
    assert_has!(
        world.exec(&["hi"], []).expect(2).stderr,
        "tool_descriptions.Gerp",
        "did you mean Grep?"
    );
}
