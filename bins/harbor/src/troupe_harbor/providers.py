"""Maps Harbor's model names to Troupe's, and finds the variables that a provider needs."""

from collections.abc import Callable
from dataclasses import dataclass

from harbor.agents.agent_auth_resolution import (
    ModelConnectionSpec,
    ProviderAccess,
    ResolvedModelConnection,
)


@dataclass(frozen=True)
class Preset:
    # The environment variable that holds the API key.
    key: str
    # Harbor lets a task with a restricted network reach this URL. None if the host varies.
    url: str | None = None
    # Variables that are always passed to the container.
    settings: tuple[str, ...] = ()
    # Variables that are passed only if there is no API key.
    other_credentials: tuple[str, ...] = ()


# The tests check this table against runtime/providers/src/presets.toml.
PRESETS = {
    "anthropic": Preset("ANTHROPIC_API_KEY", "https://api.anthropic.com"),
    "openai": Preset("OPENAI_API_KEY", "https://api.openai.com/v1"),
    "openrouter": Preset("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"),
    "deepseek": Preset("DEEPSEEK_API_KEY", "https://api.deepseek.com"),
    "moonshot": Preset("MOONSHOT_API_KEY", "https://api.moonshot.ai/v1"),
    "zai": Preset("ZAI_API_KEY", "https://api.z.ai/api/paas/v4"),
    "gemini": Preset("GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai"),
    "bedrock": Preset(
        "AWS_BEARER_TOKEN_BEDROCK",
        settings=("AWS_REGION", "AWS_DEFAULT_REGION"),
        other_credentials=("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    ),
    "azure": Preset(
        "AZURE_OPENAI_API_KEY",
        settings=(
            "AZURE_RESOURCE_NAME",
            "ANTHROPIC_FOUNDRY_BASE_URL",
            "ANTHROPIC_FOUNDRY_RESOURCE",
        ),
        other_credentials=("AZURE_OPENAI_AD_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY"),
    ),
    "vertex": Preset(
        "VERTEX_ACCESS_TOKEN",
        settings=(
            "ANTHROPIC_VERTEX_PROJECT_ID",
            "CLOUD_ML_REGION",
            "GOOGLE_CLOUD_LOCATION",
            "GOOGLE_CLOUD_PROJECT",
        ),
    ),
    "ollama": Preset("OLLAMA_API_KEY"),
    "llamacpp": Preset("LLAMA_API_KEY"),
}

_ALIASES = {
    "amazon-bedrock": "bedrock",
    "azure_ai": "azure",
    "google": "gemini",
    "ollama_chat": "ollama",
    "openai-responses": "openai",
    "openai_responses": "openai",
}


def split(model_name: str | None) -> tuple[str, str]:
    """Returns Troupe's provider and model. An unknown provider is left for the config to define."""
    provider, _, model = (model_name or "").partition("/")
    if not provider or not model:
        raise ValueError(f"Troupe needs --model PROVIDER/MODEL, and was given {model_name!r}")
    return _ALIASES.get(provider, provider), model


def connection_spec(provider: str) -> ModelConnectionSpec:
    """Makes Harbor find the key and URL under either tool's names, and export them as Troupe's."""
    preset = PRESETS.get(provider)
    if preset is None:
        return ModelConnectionSpec()
    url_variable = f"{provider.upper()}_BASE_URL"
    return ModelConnectionSpec(
        agent_provider_access=ProviderAccess([preset.key], [url_variable]),
        api_key_destination_names={"default": preset.key},
        base_url_destination_names={"default": url_variable},
        base_url_overrides={(provider, None): preset.url},
    )


def variables(
    provider: str, connection: ResolvedModelConnection, lookup: Callable[[str], str | None]
) -> dict[str, str]:
    """Returns the model's variables for the container, leaving out those that Troupe ignores."""
    chosen = [connection.api_key_destination_name, *connection.base_url_destination_names]
    found = {name: value for name, value in connection.env.items() if name in chosen}
    if preset := PRESETS.get(provider):
        names = preset.settings + (() if connection.api_key else preset.other_credentials)
        found |= {name: value for name in names if (value := lookup(name))}
    return found
