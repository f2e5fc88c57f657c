//! What an editor's user can choose: the autonomy, as a mode, and the model.

use agent_client_protocol_schema::v1 as acp;
use troupe_actors::{Autonomy, KnownModel, ModelName};

use crate::client::Session;
use crate::protocol::{Fault, ModelsList};

pub(super) const MODE: &str = "mode";
pub(super) const MODEL: &str = "model";

/// Each autonomy level, with its name and description in the editor.
const MODES: [(Autonomy, &str, &str); 4] = [
    (Autonomy::ReadOnly, "Read only", "Asks before it changes anything"),
    (Autonomy::Low, "Low", "Edits the project without asking"),
    (Autonomy::Medium, "Medium", "Also builds, tests and commits"),
    (Autonomy::High, "High", "Does anything that is not denied"),
];

/// Reads the session's current settings in both of ACP's forms: as modes, for editors that know
/// nothing of options, and as options.
pub(super) async fn read(
    session: &Session,
) -> Result<(acp::SessionModeState, Vec<acp::SessionConfigOption>), Fault> {
    let status = session.status().await?;
    let known_models = session.client().call(ModelsList { cwd: Some(status.cwd) }).await?;
    let model = if status.is_routed { ModelName::auto() } else { status.model };

    let modes = MODES.map(|(level, name, description)| {
        acp::SessionMode::new(level.to_string(), name).description(description)
    });
    let mode_state = acp::SessionModeState::new(status.auto.to_string(), modes.into());
    Ok((mode_state, vec![mode_option(status.auto), model_option(&model, known_models)]))
}

fn mode_option(current: Autonomy) -> acp::SessionConfigOption {
    let choices = MODES.map(|(level, name, description)| {
        acp::SessionConfigSelectOption::new(level.to_string(), name).description(description)
    });
    acp::SessionConfigOption::select(MODE, "Autonomy", current.to_string(), Vec::from(choices))
        .category(acp::SessionConfigOptionCategory::Mode)
}

/// Offers the current model first, then the other usable models, then the router.
fn model_option(current: &ModelName, known_models: Vec<KnownModel>) -> acp::SessionConfigOption {
    let choice =
        |name: &ModelName| acp::SessionConfigSelectOption::new(name.to_string(), name.to_string());
    let usable = known_models.into_iter().filter(KnownModel::is_usable).map(|model| model.name);

    let mut choices = vec![choice(current)];
    for name in usable.chain([ModelName::auto()]) {
        if name != *current {
            choices.push(choice(&name));
        }
    }
    acp::SessionConfigOption::select(MODEL, "Model", current.to_string(), choices)
        .category(acp::SessionConfigOptionCategory::Model)
}
