"""Stands in for Docker with a folder and local processes. It isolates nothing."""

import asyncio
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

CONTAINER_PATH = re.compile(r"(?<![\w./-])/(?=(?:app|installed-agent|logs|runtime|tests)\b)")


class LocalEnvironment(BaseEnvironment):
    """The container's own folders are under `root`, and each exec is logged in `root/execs`."""

    def __init__(self, *args, root, **kwargs):
        super().__init__(*args, **kwargs)
        self.root = Path(root)
        self.processes = []

    @staticmethod
    def type():
        return "local"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        """A task needs no Dockerfile here."""

    def local(self, text):
        return CONTAINER_PATH.sub(f"{self.root}/", str(text))

    async def start(self, force_build):
        for folder in ["app", "bin", "home", "logs/agent", "logs/artifacts", "logs/verifier"]:
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        # Nothing may be installed on this machine, or fetched.
        for program, exit_code in [("apt-get", 0), ("curl", 1)]:
            (self.root / "bin" / program).write_text(f"#!/bin/sh\nexit {exit_code}\n")
            (self.root / "bin" / program).chmod(0o755)

    async def stop(self, delete):
        for process in self.processes:
            process.kill()
            process.wait()

    async def upload_file(self, source_path, target_path):
        shutil.copyfile(source_path, self.local(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self.local(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copyfile(self.local(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self.local(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        env = self._merge_env(env) or {}
        with (self.root / "execs").open("a") as execs:
            print(command, env, file=execs)
        image = {
            "PATH": f"{self.root}/bin:{os.environ['PATH']}",
            "HOME": str(self.root / "home"),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        }
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                ["bash", "-c", self.local(command)],
                cwd=self.local(cwd or "/app"),
                env=image | env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            self.processes.append(process)
            # As with `docker exec`, the process runs on if this is cancelled.
            code = await asyncio.wait_for(asyncio.to_thread(process.wait), timeout_sec)
            output.seek(0)
            return ExecResult(stdout=output.read().decode(errors="replace"), return_code=code)
