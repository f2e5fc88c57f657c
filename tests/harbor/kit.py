"""The binary under test, and a model on loopback that speaks Chat Completions."""

import json
import os
import struct
import tempfile
import threading
import unittest
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harbor.models.trajectories import Trajectory
from harbor.utils.trajectory_validator import TrajectoryValidator

TROUPE = Path(os.environ["TROUPE_BIN"]).resolve(strict=True)
REPOSITORY = Path(__file__).resolve().parents[2]
MODEL = "moonshot/kimi-k3.1-pro"
KEY = "dummy-key-of-the-chosen-provider"
# What each response reports, unless its turn says otherwise.
PROMPT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 100, 60, 20


def say(text):
    return {"delta": {"reasoning_content": "Thinking.", "content": text}}


def call(tool, arguments):
    """Every call has the same id, as with some real servers."""
    function = {"name": tool, "arguments": arguments}
    return {"delta": {"tool_calls": [{"index": 0, "id": "same", "function": function}]}}


def script(source):
    return call("Script", json.dumps({"script": source}))


def shell(command):
    return script(f"text((await tools.Execute({json.dumps({'command': command})})).stdout)")


def refusal(status):
    return {"status": status}


def png():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0)
    chunks = [header, b"IDAT" + zlib.compress(b"\0\0"), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


class Model(ThreadingHTTPServer):
    """Answers with `turns` in order. `/mcp` only records the Authorization header."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns = []
        self.requests = []
        self.authorizations = {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.authorizations[self.path] = self.headers["Authorization"]
        if self.path == "/mcp":
            return self.send_error(500)
        self.server.requests.append(request)
        turn = self.server.turns.pop(0) if self.server.turns else refusal(400)
        if "status" in turn:
            return self.send_error(turn["status"])
        usage = {
            "prompt_tokens": turn.get("prompt_tokens", PROMPT_TOKENS),
            "completion_tokens": OUTPUT_TOKENS,
            "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        }
        chunk = {"choices": [{"delta": turn["delta"], "finish_reason": "stop"}], "usage": usage}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        """Keeps the tests' output clean."""


class Case(unittest.TestCase):
    """A test with a temporary folder and a model."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.model = self.enterContext(Model())
        threading.Thread(target=self.model.serve_forever, args=[0.01]).start()
        self.addCleanup(self.model.shutdown)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def validated(self, path):
        validator = TrajectoryValidator()
        self.assertTrue(validator.validate(path), validator.errors)
        return Trajectory.model_validate_json(path.read_bytes())
