"""Complete Harbor trials, from installing the agent to the reward."""

import asyncio
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path
from unittest import mock

from harbor.models.trial.config import TrialConfig
from harbor.trial.trial import Trial

from kit import KEY, MODEL, TROUPE, Case, png, refusal, say, script, shell

INSTRUCTION = "--help: write hello to 'greeting' \"now\"; $(touch ran) `touch ran` $HOME 語"
# Paths inside a file are not moved into the stand-in's folder, so the script uses relative paths.
VERIFIER = """#!/bin/sh
if [ "$(cat greeting)" = hello ]; then echo 1; else echo 0; fi > ../logs/verifier/reward.txt
"""
SOLVE = shell("echo hello > greeting && test -s greeting")
OTHER_KEY = "dummy-key-of-another-provider"
MCP_SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    about = {"name": "oracle", "version": "1"}
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": about},
        "tools/list": {"tools": [{"name": "ask", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "the oracle's answer"}]},
    }
    if "id" in request:
        result = results.get(request["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


class Trials(Case):
    def setUp(self):
        super().setUp()
        warnings.filterwarnings("ignore", category=DeprecationWarning, module="harbor")
        self.write("task/instruction.md", INSTRUCTION)
        self.write("task/task.toml", "[agent]\ntimeout_sec = 120\n")
        self.write("task/environment/Dockerfile", "FROM scratch\n")
        self.write("task/tests/test.sh", VERIFIER)
        self.root, self.logs = self.folder / "root", self.folder / "trials/one/agent"
        variables = {
            "MOONSHOT_API_KEY": KEY,
            "MOONSHOT_BASE_URL": self.model.url,
            "OPENAI_API_KEY": OTHER_KEY,
        }
        self.enterContext(mock.patch.dict(os.environ, variables))

    def trial(self, turns, kwargs=None, **agent):
        self.model.turns = turns
        kwargs = kwargs or {}
        source = {} if "git_url" in kwargs else {"binary": str(TROUPE)}
        troupe = {"import_path": "troupe_harbor:Troupe", "model_name": MODEL}
        config = TrialConfig(
            task={"path": self.folder / "task"},
            trials_dir=self.folder / "trials",
            trial_name="one",
            agent=troupe | {"kwargs": source | kwargs} | agent,
            environment={
                "import_path": "local_environment:LocalEnvironment",
                "kwargs": {"root": str(self.root)},
            },
        )

        async def run():
            return await (await Trial.create(config)).run()

        return asyncio.run(run())

    def assert_solved(self, result, error=None):
        raised = result.exception_info
        self.assertEqual(raised and raised.exception_type, error, raised)
        self.assertEqual(result.verifier_result.rewards, {"reward": 1})
        return self.validated(self.logs / "trajectory.json")

    def test_a_task_is_solved_and_accounted_for(self):
        self.write("root/app/a.png", png())
        look = script("image(await tools.Read({file_path: 'a.png'}))")
        full = script("await tools.Task({prompt: 'greet'})") | {"prompt_tokens": 990_000}
        result = self.trial([look, full, SOLVE, say("greeted"), say("a summary"), say("done")])
        (self.root / "installed-agent").rename(self.root / "gone")
        trajectory = self.assert_solved(result)

        self.assertTrue(trajectory.has_multimodal_content())
        self.assertEqual(result.agent_info.version, trajectory.agent.version)
        context = result.agent_result
        for usage in (context, context.model_usage[MODEL]):
            counts = (usage.n_input_tokens, usage.n_cache_tokens, usage.n_output_tokens)
            self.assertEqual(counts, (990_500, 360, 120))
            printed = json.loads((self.logs / "result.json").read_text())
            self.assertAlmostEqual(usage.cost_usd, printed["cost_usd"])
        self.assertTrue((self.logs / "sessions" / trajectory.session_id / "journal.jsonl").exists())
        [prompt] = [step.message for step in trajectory.steps if step.source == "user"]
        self.assertEqual(prompt, INSTRUCTION)
        self.assertFalse((self.root / "app/ran").exists())

    def test_the_key_reaches_the_model_and_no_command_line_or_file(self):
        self.assert_solved(self.trial([shell("env > env"), SOLVE, say("done")]))
        self.assertEqual(self.model.authorizations, {"/chat/completions": f"Bearer {KEY}"})
        self.assertIn("MOONSHOT_BASE_URL", (self.root / "app/env").read_text())
        for path in self.folder.rglob("*"):
            if path.is_file() and path.name != "troupe":
                self.assertNotIn(b"dummy-key", path.read_bytes(), path)

    def test_options_reach_troupe_and_a_budgets_stop_is_graded(self):
        config = self.write("config.toml", "[models.'*']\nextra_prompt = 'From the config.'\n")
        kwargs = {
            "config": str(config),
            "disable_web_search": True,
            "reasoning_effort": "high",
            "tool_mode": "both",
            "max_cost": 2.5,
            "max_tokens": 100_000,
            "max_time": "5m",
            "max_turns": 1,
        }
        result = self.trial([SOLVE], kwargs)
        trajectory = self.assert_solved(result)
        self.assertEqual(result.agent_result.metadata["outcome"]["reason"], "max_turns")
        setup = trajectory.steps[0]
        self.assertIn("From the config.", setup.message)
        self.assertEqual(
            [setup.extra["reasoning_effort"], setup.extra["tool_mode"]], ["high", "both"]
        )
        journal = self.logs / "sessions" / trajectory.session_id / "journal.jsonl"
        self.assertRegex(journal.read_text(), r'"restrictions":\[[^]]*FetchUrl')

    def test_a_timeout_stops_troupe_and_keeps_the_trajectory(self):
        stall = shell("echo hello > greeting; echo $$ > pid; exec sleep 100")
        result = self.trial([stall], override_timeout_sec=6)
        trajectory = self.assert_solved(result, "AgentTimeoutError")
        self.assertEqual(trajectory.extra["outcome"]["reason"], "interrupted")
        self.assertEqual(result.agent_result.n_output_tokens, 20)
        status = Path("/proc", (self.root / "app/pid").read_text().strip(), "status")
        self.assertTrue(not status.exists() or "zombie" in status.read_text())

    def test_a_refused_key_is_an_error_and_not_a_reward_of_zero(self):
        result = self.trial([refusal(401)])
        self.assertEqual(result.exception_info.exception_type, "AgentAuthenticationError")
        self.assertIsNone(result.verifier_result)
        trajectory = self.validated(self.logs / "trajectory.json")
        self.assertIn(trajectory.steps[-1].message, result.exception_info.exception_message)

    def test_skills_and_mcp_servers_are_handed_on(self):
        skill = self.write("greet/SKILL.md", "---\nname: greet\ndescription: Greets.\n---\nWave.")
        headers = {"Authorization": "Bearer ${TICKETS_TOKEN}"}
        arguments = [str(self.write("server.py", MCP_SERVER))]
        servers = [
            {"name": "oracle", "transport": "stdio", "command": sys.executable, "args": arguments},
            {"name": "t", "transport": "http", "url": f"{self.model.url}/mcp", "headers": headers},
        ]
        use = script("text(await tools.oracle.ask({}), await tools.Skill({name: 'greet'}))")
        os.environ["TICKETS_TOKEN"] = "dummy-token-for-tickets"
        turns = [use, SOLVE, say("done")]
        self.assert_solved(self.trial(turns, skills=[skill.parent], mcp_servers=servers))
        seen = json.dumps(self.model.requests[1])
        self.assertIn("the oracle's answer", seen)
        self.assertIn("Wave.", seen)
        self.assertEqual(self.model.authorizations["/mcp"], "Bearer dummy-token-for-tickets")

    def test_a_server_that_troupe_cannot_use_fails_the_setup(self):
        result = self.trial([], mcp_servers=[{"name": "old", "url": f"{self.model.url}/mcp"}])
        self.assertIn("old uses SSE", result.exception_info.exception_message)

    def test_a_binary_that_cannot_run_is_explained(self):
        with TROUPE.open("rb") as file:
            header = bytearray(file.read(64))
        header[18] = 0xB7 if header[18] == 0x3E else 0x3E
        result = self.trial([], {"binary": str(self.write("foreign", header))})
        message = result.exception_info.exception_message
        self.assertRegex(message, r"is built for \w+, and the container is \w+")
        self.assertIsNone(result.agent_execution)

    def test_a_ref_is_built_from_git(self):
        """The crate only hands over to the real binary, which would take minutes to build."""
        main = f"""use std::{{env::args, os::unix::process::CommandExt, process::Command}};
            fn main() {{ panic!("{{}}", Command::new("{TROUPE}").args(args().skip(1)).exec()) }}"""
        workspace = (
            '[workspace]\nmembers = ["bins/cli"]\n[workspace.package]\nrust-version = "1.80"\n'
        )
        self.write("repo/Cargo.toml", workspace)
        self.write("repo/bins/cli/Cargo.toml", '[package]\nname = "troupe"\nedition = "2021"\n')
        self.write("repo/bins/cli/src/main.rs", main)
        git = "git -c user.name=test -c user.email=test@example.com"
        history = f"""cargo generate-lockfile --offline && git init && git add . &&
            {git} commit -m good && git tag good && git rm -r bins && {git} commit -m bad"""
        repo = self.folder / "repo"
        subprocess.run(history, shell=True, cwd=repo, check=True, capture_output=True)
        kwargs = {"git_url": repo.as_uri(), "git_ref": "good"}
        self.assert_solved(self.trial([SOLVE, say("done")], kwargs))
