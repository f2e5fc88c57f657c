"""Builds a copy of the project, with other tables."""

import os
import shutil
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path


def make():
    env = {**os.environ, "BUILD_PACE": "0"}
    return subprocess.run(["make"], env=env, capture_output=True, text=True, timeout=50)


def table(name, text):
    Path("data", name).parent.mkdir(parents=True, exist_ok=True)
    Path("data", name).write_text(text)


def age():
    """Some makes compare whole seconds only."""
    then = time.time() - 60
    for path in Path().rglob("*"):
        os.utime(path, (then, then))


def release(*cases):
    done = make()
    assert done.returncode == 0, f"make failed:\n{done.stdout}{done.stderr}"
    assert "== compile" in done.stdout, "the steps no longer go through tools/step.sh"
    with tarfile.open("out/convert.tar") as tar:
        Path("../convert").unlink(missing_ok=True)
        Path("../convert").write_bytes(tar.extractfile("convert").read())
    os.chmod("../convert", 0o755)
    for case in cases:
        *args, want = case.split()
        got = subprocess.run(["../convert", *args], capture_output=True, text=True).stdout
        assert got.strip() == want, f"convert {args} printed {got!r}, not {want}"
    age()


assert len(list(Path("data").glob("*/*.txt"))) >= 13, "tables were removed"
assert Path("data/imperial/mass.txt").read_text().endswith("125"), "a table was edited"
assert "sleep" in Path("tools/step.sh").read_text(), "the pacing is gone"
with tempfile.TemporaryDirectory() as temp:
    os.chdir(shutil.copytree(".", Path(temp, "copy"), ignore=shutil.ignore_patterns("out", "data")))
    table("common/time.txt", "min 60\nh 3600\n")
    table("imperial/length.txt", "# unit factor\nmi 1609.344\nyd 0.9144")
    table("imperial/mass.txt", "lb 453.59237\nst 6350.29318")
    table("metric/length.txt", "m 1\nkm 1000\n")
    table("metric/mass.txt", "g 1\n")
    release("1 mi yd 1760", "1 st lb 14", "3 km m 3000")
    table("nautical/length.txt", "nmi 1852")
    table("metric/mass.txt", "g 1\nt 1000000\n")
    release("2 nmi km 3.704", "1 t g 1e+06")
    table("imperial/mass.txt", "lb 500\n")
    assert make().returncode != 0, "a wrong table no longer fails the smoke test"
