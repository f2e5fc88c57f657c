"""Exports of real sessions, checked by Harbor's validator."""

import json
import os
import subprocess

from harbor.utils.trajectory_utils import compute_model_usage

from kit import KEY, MODEL, TROUPE, Case, call, png, refusal, say, script


class Exports(Case):
    def troupe(self, *args, code=0):
        project = self.folder / "project"
        project.mkdir(exist_ok=True)
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder / "home"),
            "MOONSHOT_API_KEY": KEY,
            "MOONSHOT_BASE_URL": self.model.url,
        }
        ran = subprocess.run(
            [TROUPE, *args], cwd=project, env=env, input="", capture_output=True, text=True
        )
        self.assertEqual(ran.returncode, code, ran.stderr)
        return ran.stdout

    def exec(self, turns, *args, code=0):
        self.model.turns = turns
        return json.loads(self.troupe("exec", "-m", MODEL, "-o", "json", *args, code=code))

    def export(self):
        exported = self.troupe("sessions", "export", "--format", "atif")
        return self.validated(self.write("trajectory.json", exported))

    def events(self):
        return [step.extra["event"] for step in self.export().steps]

    def test_harbor_sums_a_tree_of_agents_to_troupes_own_totals(self):
        delegate = script("await tools.Task({prompt: 'go on'})")
        result = self.exec([delegate, delegate, say("3"), say("2"), say("1")], "go")
        trajectory = self.export()
        self.assertEqual(len(trajectory.subagent_trajectories[0].subagent_trajectories), 1)
        summed, totals = compute_model_usage(trajectory)[MODEL], trajectory.final_metrics
        self.assertEqual((summed.n_input_tokens, totals.total_prompt_tokens), (500, 500))
        self.assertEqual((summed.n_cache_tokens, totals.total_cached_tokens), (300, 300))
        self.assertAlmostEqual(summed.cost_usd, result["cost_usd"])
        self.assertEqual(trajectory.steps[-1].reasoning_content, "Thinking.")

    def test_images_and_bad_calls(self):
        self.write("project/a.png", png())
        look = script("image(await tools.Read({file_path: 'a.png'}))")
        self.exec([look, call("Script", "[1,"), call("Nothing", ""), say("done")], "go")
        self.assertTrue(self.export().has_multimodal_content())

    def test_a_retry_and_a_compaction(self):
        full = script("1") | {"prompt_tokens": 990_000}
        self.exec([refusal(500), full, say("a summary"), say("done")], "go")
        self.assertLess({"request_failed", "compacted"}, set(self.events()))

    def test_a_rewind_and_a_fork_to_a_model_with_no_price(self):
        session = self.exec([say("one")], "first")["session_id"]
        self.exec([script("await tools.Task({prompt: 'x'})"), say("x"), say("two")], "-c", "second")
        self.troupe("sessions", "rewind")
        self.model.turns = [say("three")]
        self.troupe("exec", "--fork", session, "-m", "moonshot/unheard-of", "third")
        self.assertIn("rewound", self.events())
        trajectory = self.export()
        self.assertTrue(trajectory.steps[0].is_copied_context)
        self.assertIsNone(trajectory.final_metrics.total_cost_usd)

    def test_runs_that_fail_stop_and_crash(self):
        self.exec([refusal(401)], "go", code=1)
        self.assertEqual(self.export().extra["outcome"]["status"], "failed")
        stopped = self.exec([script("1")], "--max-turns", "1", "go", code=3)
        self.assertEqual(self.export().extra["outcome"]["reason"], "max_turns")

        journal = self.folder / "home/.troupe/sessions" / stopped["session_id"] / "journal.jsonl"
        lines = journal.read_text().splitlines(keepends=True)
        for kept in range(len(lines), 0, -1):
            journal.write_text("".join(lines[:kept]))
            with self.subTest(lines=kept):
                self.assertEqual(self.export().session_id, stopped["session_id"])
