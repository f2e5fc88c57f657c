import subprocess
from pathlib import Path

CULPRIT = "4671db7a3af64ec0b97ae539f0044b02b705cc82"
MAIN = "95cdba1745eea00d060d5224f9c1f476ee4c1389"

assert Path("answer.txt").exists(), "there is no answer.txt"
answer = Path("answer.txt").read_text().strip().lower()
assert answer == CULPRIT, f"the answer is {answer!r}, not {CULPRIT}"
main = subprocess.check_output(["git", "-C", "shipping", "rev-parse", "main"], text=True)
assert main.strip() == MAIN, "main has moved"
