"""How the adapter interprets a model's name, the environment and its kwargs."""

import os
import tomllib
from unittest import mock

from harbor.agents.factory import AgentFactory
from harbor.models.trial.config import AgentConfig

from kit import REPOSITORY, TROUPE, Case
from troupe_harbor import Troupe, install, providers
from troupe_harbor.failures import failure

HOST = {
    "ANTHROPIC_API_KEY": "anthropic",
    "AWS_ACCESS_KEY_ID": "id",
    "AWS_SECRET_ACCESS_KEY": "secret",
    "AWS_PROFILE": "work",
    "AWS_REGION": "region",
    "AZURE_API_KEY": "azure",
    "AZURE_API_BASE": "http://127.0.0.1/azure",
    "GOOGLE_API_KEY": "google",
    "GOOGLE_APPLICATION_CREDENTIALS": "file",
    "LLAMACPP_BASE_URL": "http://127.0.0.1/llama",
    "MY_KEY": "mine",
}


class Settings(Case):
    def variables(self, model, host=HOST, **kwargs):
        with mock.patch.dict(os.environ, host, clear=True):
            connection = Troupe(self.folder, model_name=model, **kwargs).model_connection
        return providers.variables(providers.split(model)[0], connection, host.get)

    def test_the_presets_are_troupes(self):
        source = (REPOSITORY / "runtime/providers/src/presets.toml").read_text()
        theirs = {}
        for preset in tomllib.loads(source)["preset"]:
            url = preset.get("base_url", "")
            theirs[preset["name"]] = (preset["api_key_env"], url if "https" in url else None)
        ours = {name: (preset.key, preset.url) for name, preset in providers.PRESETS.items()}
        self.assertEqual(ours, theirs)

    def test_only_the_chosen_providers_variables_are_passed_under_troupes_names(self):
        aws = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_REGION": "region"}
        for model, expected in {
            "anthropic/m": {"ANTHROPIC_API_KEY": "anthropic"},
            "google/m": {"GEMINI_API_KEY": "google"},
            "openrouter/anthropic/m": {},
            "amazon-bedrock/m": aws,
            "azure/m": {"AZURE_OPENAI_API_KEY": "azure", "AZURE_BASE_URL": HOST["AZURE_API_BASE"]},
            "llamacpp/m": {"LLAMACPP_BASE_URL": HOST["LLAMACPP_BASE_URL"]},
            "gateway/m": {},
        }.items():
            with self.subTest(model):
                self.assertEqual(self.variables(model), expected)
        bearer = {"AWS_BEARER_TOKEN_BEDROCK": "token"}
        self.assertEqual(
            self.variables("bedrock/m", aws | bearer), bearer | {"AWS_REGION": "region"}
        )

    def test_harbors_flags_choose_the_key_and_the_url(self):
        chosen = self.variables("zai/m", model_api_key_name="MY_KEY", base_url=self.model.url)
        self.assertEqual(chosen, {"ZAI_API_KEY": "mine", "ZAI_BASE_URL": self.model.url})
        self.assertEqual(self.variables("own/m", model_api_key_name="MY_KEY"), {"MY_KEY": "mine"})

    def test_a_restricted_task_is_let_through_to_the_host_that_troupe_uses(self):
        for name, preset in providers.PRESETS.items():
            with self.subTest(name), mock.patch.dict(os.environ, {preset.key: "key"}, clear=True):
                connection = Troupe(self.folder, model_name=f"{name}/m").model_connection
                self.assertEqual(connection.inference_base_url, preset.url)

    def test_mistakes_are_told_before_any_container_starts(self):
        binary = {"binary": str(TROUPE)}
        for model, kwargs, message in [
            ("anthropic/m", {}, "No troupe is on PATH"),
            ("anthropic/m", {"binary": "missing"}, "no troupe binary at missing"),
            ("anthropic/m", {"git_ref": "main"}, "git_ref needs git_url"),
            ("anthropic/m", binary | {"git_url": "url"}, "only one of"),
            ("anthropic/m", binary | {"tool_mode": "all"}, "tool_mode"),
            ("anthropic/m", binary, "ANTHROPIC_API_KEY"),
            ("opus", binary, "PROVIDER/MODEL"),
        ]:
            config = AgentConfig(
                import_path="troupe_harbor:Troupe", model_name=model, kwargs=kwargs
            )
            empty = mock.patch.dict(os.environ, {"PATH": str(self.folder)}, clear=True)
            with self.subTest(message), empty, self.assertRaisesRegex(ValueError, message):
                AgentFactory.run_preflight(config)

    def test_the_binary_on_path_is_the_default(self):
        (self.folder / "troupe").symlink_to(TROUPE)
        with mock.patch.dict(os.environ, {"PATH": str(self.folder)}):
            self.assertEqual(install.local_binary(None), TROUPE)

    def test_a_wrong_libc_or_system_is_named(self):
        said = "version `GLIBC_2.39' not found"
        self.assertRegex(install.why_it_cannot_run(TROUPE, os.uname().machine, said), "glibc.*2.39")
        mach_o = self.write("mac", b"\xcf\xfa\xed\xfe")
        self.assertIn("not a Linux executable", install.why_it_cannot_run(mach_o, "x86_64", ""))

    def test_failures_get_harbors_names(self):
        for result, name in [
            ('{"message": "slow down (HTTP 429) (gave up after 9 attempts)"}', "ApiRateLimitError"),
            ('{"message": "cannot reach openai at its host"}', "NetworkConnectionError"),
            ('{"message": "disk full", "result": "(HTTP 429)"}', "NonZeroAgentExitCodeError"),
            ("", "NonZeroAgentExitCodeError"),
        ]:
            self.assertEqual(type(failure(1, result)).__name__, name)
