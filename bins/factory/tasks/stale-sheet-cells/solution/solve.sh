#!/bin/bash
set -eu
python3 - <<'PY'
from pathlib import Path


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text, (name, old)
    Path(name).write_text(text.replace(old, new))


# A read counts even when it is served from the cache, and a cleared formula loses its result.
edit("grid/sheet.py", "            self.graph.note_read(name)\n", "")
edit("grid/sheet.py", "def read(self, name):\n", "def read(self, name):\n        self.graph.note_read(name)\n")
edit("grid/sheet.py", " & self.cells.keys()", "")
# A formula that loses its result forgets what it read, and an error unwinds the stack too.
edit("grid/graph.py", "        return found", """\
        for readers in self.readers.values():
            readers -= found
        return found""")
edit("grid/graph.py", "        yield\n        self.active.pop()\n", """\
        try:
            yield
        finally:
            self.active.pop()
""")
# A range reads its empty cells too.
edit("grid/formula.py", "import inside", "import span")
edit("grid/formula.py", "[name for name in sorted(sheet.cells) if inside(name, args[0].id, args[1].id)]", "span(args[0].id, args[1].id)")
Path("grid/refs.py").write_text("""\
def span(first, last):
    rows = range(int(first[1:]), int(last[1:]) + 1)
    return [f"{chr(column)}{row}" for column in range(ord(first[0]), ord(last[0]) + 1) for row in rows]
""")
PY
