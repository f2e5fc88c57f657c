#!/bin/bash
set -eu
python3 - <<'PY'
from pathlib import Path


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text, (name, old)
    Path(name).write_text(text.replace(old, new))


edit("pricing/terms.py", "import json\n", "import json\nfrom copy import deepcopy\n")
edit("pricing/terms.py", 'dict(load("defaults"))', 'deepcopy(load("defaults"))')
PY
