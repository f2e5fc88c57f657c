import ast
import re
from pathlib import Path

CALLEES = {"fetch", "pull", "quick", "legacy.fetch", "old.fetch", "api.fetch"}
OLD_LINES = (
    r"(?m)^(.*\blegacy\b(?!\.[fF]).*|import importlib|from .* import (fetch|partial)|quick = .*)\n"
)

for path in Path("jobs").glob("*_*.py"):
    text = path.read_text()
    if "def fetch" in text:
        continue
    lines = text.splitlines()
    calls = [
        node
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in CALLEES
    ]
    for call in sorted(calls, key=lambda node: -node.lineno):
        args = {"timeout_ms": "250" if "quick =" in text else "5000", "retries": "2"}
        args.update(
            zip(["path", "timeout_ms", "retries", "missing_ok"], map(ast.unparse, call.args))
        )
        args.update({keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords})
        if None in args:
            args.update({key: f'{args[None]}["{key}"]' for key in ("timeout_ms", "retries")})
        timeout, attempts = f"({args['timeout_ms']}) / 1000", f"{args['retries']} + 1"
        new = [f"response = http.get({args['path']}, timeout={timeout}, attempts={attempts})"]
        if args.get("missing_ok") == "True":
            new += ["if response.status != 404:", "    response.raise_for_status()"]
            new += ["body = None if response.status == 404 else response.text"]
        else:
            new += ["response.raise_for_status()", "body = response.text"]
        indent = re.match(" *", lines[call.lineno - 1])[0]
        lines[call.lineno - 1 : call.end_lineno] = [indent + line for line in new]
    text = re.sub(OLD_LINES, "", "\n".join(lines) + "\n")
    text = re.sub(r"(\w+\.)?FetchError", "http.HTTPError", text)
    text = text.replace("error.code", "error.response.status")
    path.write_text(text.replace("\n\n", "\n\nfrom net import client as http\n", 1))
Path("net/legacy.py").unlink()
