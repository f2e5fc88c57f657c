#!/usr/bin/env python3
"""Writes hot.ld, which has the linker put the code that most runs need in one place.

Linux maps a program 64 KB at a time. An agent runs a seventh of the binary's code, but scattered as
the compiler leaves it, that maps most of the rest too. A stale list costs memory and nothing else.

    cargo rustc --release -p troupe-cli --bin troupe -- -C strip=none
    bins/cli/layout/generate.py target/release/troupe

It needs valgrind and nm.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
# A module's functions are named one by one if each such line leaves out this many idle bytes.
WORTH_A_LINE = 2000


def executed(binary: Path) -> set[str]:
    """The functions that the `agent` benchmark runs."""
    with tempfile.TemporaryDirectory() as folder:
        tracer = ["valgrind", "-q", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
        command = shlex.join([*tracer, f"--callgrind-out-file={folder}/%p.trace", str(binary)])
        wrapper = Path(folder, "troupe")
        # Under valgrind, a process cannot start a copy of itself.
        wrapper.write_text(f'#!/bin/sh\nexec {command} "$@" --set script.workers=0\n')
        wrapper.chmod(0o755)
        subprocess.run(
            ["cargo", "test", "--workspace", "--bench", "bench", "--", "agent"],
            cwd=HERE,
            env=os.environ | {"TROUPE_BIN": str(wrapper)},
            check=True,
        )
        traces = (path.read_text() for path in Path(folder).glob("*.trace"))
        return {name for trace in traces for name in re.findall(r"^fn=([^'\n]+)", trace, re.M)}


def functions(binary: Path) -> Iterator[tuple[str, int]]:
    """The name and size of each Rust function outside the precompiled standard library."""
    table = subprocess.check_output(["nm", "--print-size", binary], text=True)
    for size, name in re.findall(r"^\w+ (\w+) [tT] (_ZN.*)", table, re.M):
        yield name, int(size, 16)


def without_hash(symbol: str) -> str:
    return re.sub(r"17h[0-9a-f]{16}E.*", "17h", symbol)


def module(symbol: str) -> str:
    """The start of a mangled name, up to the end of `crate::module` or `<crate::module`."""
    if of_trait := re.match(r"_ZN\d+(_\$LT\$.*?\.\.\w+)", symbol):
        return f"_ZN*{of_trait[1]}"
    end = len("_ZN")
    for _ in ("crate", "module"):
        if length := re.match(r"\d+", symbol[end:]):
            end += length.end() + int(length[0])
    return without_hash(symbol[:end])


def prefixes(binary: Path) -> Iterator[str]:
    hot = set(map(without_hash, executed(binary)))
    sizes: dict[str, Counter[str]] = defaultdict(Counter)
    for name, size in functions(binary):
        sizes[module(name)][without_hash(name)] += size
    for prefix, members in sorted(sizes.items()):
        if used := sorted(hot.intersection(members)):
            idle = sum(size for name, size in members.items() if name not in hot)
            yield from used if idle > WORTH_A_LINE * len(used) else [prefix]
    yield "_R"  # The precompiled standard library.


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    lines = "".join(f"*(.text*.{it}*)\n" for it in prefixes(Path(sys.argv[1]).resolve()))
    script = f"SECTIONS {{ .text.hot : {{\n{lines}}} }} INSERT BEFORE .text;\n"
    (HERE / "hot.ld").write_text(f"/* Written by generate.py. */\n{script}")


if __name__ == "__main__":
    main()
