#!/bin/bash
set -eu
python3 - <<'PY'
from pathlib import Path


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text, (name, old)
    Path(name).write_text(text.replace(old, new))


# Time cannot order saves within one second, not even with the id: number them instead.
edit("desk/store.py", "private, updated_at)", "private, updated_at, revision)")
edit("desk/store.py", "self.clock = clock\n", "self.clock = clock\n        self.revision = 0\n")
edit("desk/store.py", "row = (id,", "self.revision += 1\n        row = (id,")
edit("desk/store.py", "int(self.clock()))", "int(self.clock()), self.revision)")
edit("desk/store.py", "?, ?)", "?, ?, ?)")
edit("desk/store.py", "updated_at > ? ORDER BY updated_at", "revision > ? AND NOT private ORDER BY revision")
edit("desk/cursors.py", "updated_at", "revision")
PY
