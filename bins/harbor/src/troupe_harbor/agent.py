"""The agent: puts Troupe in a container, runs it on a task, and collects what it did."""

import json
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from shlex import join, quote
from typing import Any, override

from harbor.agents.agent_auth_resolution import (
    ModelConnectionSpec,
    ResolvedModelConnection,
    require_model_api_key,
)
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.trajectories import Trajectory

from troupe_harbor import install, providers, trajectory
from troupe_harbor.failures import failure
from troupe_harbor.options import Options

SCRIPTS = Path(__file__).parent
BINARY = "/installed-agent/troupe"
# The home is outside the logs, because a config can hold secrets. Only `sessions` links to them.
HOME = PurePosixPath("/installed-agent/troupe-home")
ROOT_CERTIFICATES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
# The run finished, or a budget or the supervisor stopped it. Either way its work can be graded.
GRADED_EXIT_CODES = (0, 3)


class Troupe(BaseInstalledAgent):
    capabilities = AgentCapabilities(
        atif=True,
        base_url=True,
        mcp_http_headers=True,
        mcp_servers=True,
        native_config=True,
        native_web_tools=True,
        reasoning_effort=True,
        skills=True,
    )
    MODEL_CONNECTION = ModelConnectionSpec()
    options_model = Options
    options: Options

    @staticmethod
    @override
    def name() -> str:
        return "troupe"

    @classmethod
    @override
    def preflight(
        cls, kwargs: dict[str, Any] | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        options = cls.parse_options(kwargs, env)
        if isinstance(options, Options) and not (options.git_url or options.skip_install):
            install.local_binary(options.binary)

    @staticmethod
    @override
    def _parse_model_name_for_connection(
        model_name: str, *, skip_model_parsing: bool = False
    ) -> tuple[str | None, str]:
        # LiteLLM, which Harbor would ask, knows neither llamacpp nor a config's own providers.
        return providers.split(model_name)

    @classmethod
    @override
    def resolve_model_connection_for_execution(
        cls,
        model_name: str | None,
        resolve_env: Callable[..., tuple[str, str] | None],
        **options: Any,
    ) -> ResolvedModelConnection:
        if model_name:
            options["spec"] = providers.connection_spec(providers.split(model_name)[0])
        return super().resolve_model_connection_for_execution(model_name, resolve_env, **options)

    @classmethod
    @override
    def check_model_credentials(
        cls,
        connection: ResolvedModelConnection,
        *,
        kwargs: dict[str, Any],
        env: Mapping[str, str],
        explicit_env: Mapping[str, str] | None = None,
    ) -> None:
        preset = providers.PRESETS.get(providers.split(kwargs.get("model_name"))[0])
        # A config may name another variable, and a server of the user's may need no key.
        is_custom = kwargs.get("config") or connection.user_supplied_base_url
        if preset and preset.url and not is_custom:
            require_model_api_key(connection, cls.name())

    @property
    def _binary(self) -> str:
        return "troupe" if self.options.skip_install else BINARY

    @override
    def get_version_command(self) -> str:
        return f"{self._binary} --version"

    @override
    def parse_version(self, stdout: str) -> str:
        return stdout.strip().removeprefix("troupe ")

    @override
    async def install(self, environment: BaseEnvironment) -> None:
        if self.options.git_url:
            await self._build(environment, self.options.git_url)
        else:
            await self._upload(environment, install.local_binary(self.options.binary))
        if not await self.is_requested_version_installed(environment):
            raise RuntimeError(f"The troupe that was installed is not version {self.version()}.")

    async def _build(self, environment: BaseEnvironment, url: str) -> None:
        needed = ("git", "curl", "build_tools", "ca_certificates")
        await self.ensure_system_dependencies(environment, needed)
        script = f"{BINARY}-build.sh"
        await environment.upload_file(SCRIPTS / "build.sh", script)
        ref = self.options.git_ref or "HEAD"
        await self.exec_as_root(environment, join(["sh", script, url, ref, BINARY]))

    async def _upload(self, environment: BaseEnvironment, binary: Path) -> None:
        await environment.upload_file(binary, BINARY)
        await self.exec_as_root(environment, f"chmod 755 {BINARY}")
        probe = await environment.exec(f"{BINARY} --version 2>&1")
        if probe.return_code != 0:
            machine = ((await environment.exec("uname -m")).stdout or "").strip()
            raise RuntimeError(install.why_it_cannot_run(binary, machine, probe.stdout or ""))
        # Troupe has no root certificates of its own, and bare images have none either.
        certificate_test = " || ".join(f"test -s {path}" for path in ROOT_CERTIFICATES)
        if (await environment.exec(certificate_test)).return_code != 0:
            await self.ensure_system_dependencies(environment, ("ca_certificates",))

    @override
    async def configure(self, environment: BaseEnvironment) -> None:
        for server in self.mcp_servers:
            if server.transport == "sse":
                raise RuntimeError(f"MCP server {server.name} uses SSE, which Troupe cannot speak.")

    @override
    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        exit_code = None
        try:
            await self._prepare_home(environment, self.render_instruction(instruction))
            exit_code = (await environment.exec(self._exec_command())).return_code
        finally:
            # This also runs on a timeout: Harbor cancels this task, and then waits for it.
            await self._stop_and_export(environment, may_be_running=exit_code is None)
        if exit_code not in GRADED_EXIT_CODES:
            result = await environment.exec(f"cat {self._log_path('result.json')}")
            raise failure(exit_code, result.stdout or "")

    def _log_path(self, name: str) -> str:
        """Returns the path of a log file in the container, quoted for the shell."""
        return quote(str(self.environment_logs_dir / name))

    async def _prepare_home(self, environment: BaseEnvironment, instruction: str) -> None:
        files = {
            "instruction.md": instruction.encode(),
            "mcp.json": json.dumps({"mcpServers": self._mcp_config()}).encode(),
            "variables": self._env_script().encode(),
            "stop.sh": (SCRIPTS / "stop.sh").read_bytes(),
        }
        if self.options.config:
            files["config.toml"] = self.options.config.read_bytes()

        user = (await self.exec_as_agent(environment, "id -u")).stdout.strip()
        await self.exec_as_root(environment, f"rm -rf {HOME} && mkdir -m 700 {HOME}")
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            await environment.upload_dir(folder, str(HOME))
        await self.exec_as_root(environment, f"chown -R {quote(user)} {HOME}")

        sessions = self._log_path("sessions")
        command = f"mkdir -p {sessions} && ln -s {sessions} {HOME}/sessions"
        if self.skills_dir:
            skills = quote(self.skills_dir)
            command += f" && if [ -d {skills} ]; then cp -RL -- {skills} {HOME}/skills; fi"
        await self.exec_as_agent(environment, command)

    def _env_script(self) -> str:
        """Keys go in a file, because Harbor puts an exec's variables on docker's command line."""
        provider, _ = providers.split(self.model_name)
        variables = providers.variables(provider, self.model_connection, self._get_env)
        variables |= self.mcp_header_env.env
        return "".join(f"export {quote(f'{name}={value}')}\n" for name, value in variables.items())

    def _mcp_config(self) -> dict[str, object]:
        servers: dict[str, object] = {}
        for server in self.mcp_servers:
            if server.transport == "stdio":
                servers[server.name] = {"command": server.command, "args": server.args}
            else:
                variables = self.mcp_header_env.refs.get(server.name, {})
                headers = {header: f"${{{name}}}" for header, name in variables.items()}
                servers[server.name] = {"type": "http", "url": server.url, "headers": headers}
        return servers

    def _exec_command(self) -> str:
        model = "/".join(providers.split(self.model_name))
        words = [self._binary, "exec", "--auto", "high", "-o", "json", f"--model={model}"]
        if self.options.disable_web_search:
            words += ["--set", 'permissions.deny=["FetchUrl","WebSearch"]']
        return (
            f"echo $$ > {HOME}/pid && . {HOME}/variables && rm {HOME}/variables && "
            f"export TROUPE_HOME={HOME} && "
            f"exec {join(words)} {self.build_cli_flags()} -f {HOME}/instruction.md "
            f"< /dev/null > {self._log_path('result.json')} 2> {self._log_path('troupe.log')}"
        )

    async def _stop_and_export(self, environment: BaseEnvironment, *, may_be_running: bool) -> None:
        stop = f"rm -f {HOME}/variables; sh {HOME}/stop.sh {HOME}/pid; " if may_be_running else ""
        export_path = f"{HOME}/trajectory.json"
        export = f"TROUPE_HOME={HOME} {self._binary} sessions export --format atif > {export_path}"
        command = f"{stop}{export} && cp {export_path} {self._log_path('trajectory.json')}"
        try:
            await self.exec_as_agent(environment, command, timeout_sec=120)
        except Exception as error:
            # A failed export must not hide the error that ended the run.
            self.logger.warning("Troupe's trajectory was not exported: %s", error)

    @override
    def populate_context_post_run(self, context: AgentContext) -> None:
        path = self.logs_dir / "trajectory.json"
        try:
            exported = Trajectory.model_validate_json(path.read_bytes())
            trajectory.fill_context(context, exported)
            trajectory.relocate_images(exported)
            # The container's user may own the file, and may have made it a symlink.
            path.unlink()
            path.write_text(exported.model_dump_json(indent=2, exclude_none=True), "utf-8")
        except (OSError, ValueError) as error:
            self.logger.warning("Troupe's trajectory was not read: %s", error)
