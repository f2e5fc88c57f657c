//! What an editor's user can choose: the autonomy, as a mode, and the model.

use agent_client_protocol_schema::v1 as acp;
use troupe_actors::{Autonomy, KnownModel, ModelName};

use crate::client::Session;
use crate::protocol::{Fault, ModelsList};

pub(super) const MODE: &str = "mode";
pub(super) const MODEL: &str = "model";

const MODES: [(Autonomy, &str, &str); 4] = [
    (Autonomy::ReadOnly, "Read only", "Asks before it changes anything"),
    (Autonomy::Low, "Low", "Edits the project without asking"),
    (Autonomy::Medium, "Medium", "Also builds, tests and commits"),
    (Autonomy::High, "High", "Does anything that is not denied"),
];

/// The modes, for editors that know nothing of options, and the options.
pub(super) async fn of(
    session: &Session,
) -> Result<(acp::SessionModeState, Vec<acp::SessionConfigOption>), Fault> {
    let status = session.status().await?;
    let mut known = session.client().call(ModelsList { cwd: Some(status.cwd) }).await?;
    known.retain(KnownModel::is_usable);
    let model = if status.is_routed { ModelName::auto() } else { status.model };
    let others = known.into_iter().map(|it| it.name).chain([ModelName::auto()]);
    let models = [model.clone()].into_iter().chain(others.filter(|it| *it != model));
    let models =
        models.map(|it| acp::SessionConfigSelectOption::new(it.to_string(), it.to_string()));

    let mode = |(level, name, words): (Autonomy, &str, &str)| {
        acp::SessionMode::new(level.to_string(), name).description(words)
    };
    let choice = |(level, name, words): (Autonomy, &str, &str)| {
        acp::SessionConfigSelectOption::new(level.to_string(), name).description(words)
    };
    let (auto, select) = (status.auto.to_string(), acp::SessionConfigOption::select);
    let options = vec![
        select(MODE, "Autonomy", auto.clone(), Vec::from(MODES.map(choice)))
            .category(acp::SessionConfigOptionCategory::Mode),
        select(MODEL, "Model", model.to_string(), Vec::from_iter(models))
            .category(acp::SessionConfigOptionCategory::Model),
    ];
    Ok((acp::SessionModeState::new(auto, MODES.map(mode).into()), options))
}
