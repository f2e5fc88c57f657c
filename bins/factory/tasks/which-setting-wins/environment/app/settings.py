"""Usage: python3 settings.py FILE"""

import sys
from pathlib import Path


def load(path, values, locked, seen):
    if path.resolve() in seen:
        return values
    seen.add(path.resolve())
    for line in path.read_text().splitlines():
        words = line.partition("#")[0].split()
        if not words:
            continue
        if words[0] == "include":
            load(path.parent / words[1], values, locked, seen)
            continue
        key, operator, value = words
        key = key.lower().replace("_", ".")
        if key in locked or (operator == "?=" and key in values):
            continue
        values[key] = value
        if operator == ":=":
            locked.add(key)
    return values


if __name__ == "__main__":
    for key, value in sorted(load(Path(sys.argv[1]), {}, set(), set()).items()):
        print(key, value)
