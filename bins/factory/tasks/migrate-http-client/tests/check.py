"""expected.jsonl has what each job did before the migration, for each of REPLIES."""

import hashlib
import importlib
import json
import re
import sys
from pathlib import Path

from net import client, transport

REPLIES = [(200, "a b"), (200, ""), (404, "no"), (503, "down")]
UNTOUCHED = "c98b7f333d91c615a2cdfff9da3d8618c204b9095340d543c2e38fb5e183ba7d"


def send(path, timeout, attempts):
    frames = sys._getframe(1), sys._getframe(2)
    callers = [Path(frame.f_code.co_filename).stem for frame in frames]
    calls.append(f"{path} {timeout:g} {attempts}")
    if callers != ["client", job]:
        calls.append(f"(not sent by the job's own call of get, but through {callers})")
    return reply


assert not Path("net/legacy.py").exists(), "net/legacy.py is still there"
both = Path("net/client.py").read_bytes() + Path("net/transport.py").read_bytes()
assert hashlib.sha256(both).hexdigest() == UNTOUCHED, "client.py or transport.py was changed"
transport.send = send
for line in Path("/tests/expected.jsonl").read_text().splitlines():
    job, want_calls, want_results = json.loads(line)
    source = Path(f"jobs/{job}.py").read_text()
    assert not re.search(r"def \w+\([^)]*timeout_ms[^)]*missing_ok", source), f"{job} copies fetch"
    seen, results = [], []
    for status, text in REPLIES:
        calls, reply = [], (status, text)
        try:
            results.append(importlib.import_module(f"jobs.{job}").run())
        except client.HTTPError as error:
            results.append(f"!{error.response.status}")
        seen.append(calls)
    if len(want_calls) == 1:  # The same calls, whatever the reply.
        want_calls *= len(REPLIES)
    assert seen == want_calls, f"{job} sent {seen}, not {want_calls}"
    assert results == want_results, f"{job} gave {results}, not {want_results}"
