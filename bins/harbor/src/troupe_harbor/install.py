"""Finds the binary to upload, and explains why a binary does not run in the container."""

import shutil
from pathlib import Path

_ELF_MACHINES = {0x3E: "x86_64", 0xB7: "aarch64"}


def local_binary(configured: Path | None) -> Path:
    found = configured.expanduser() if configured else shutil.which("troupe")
    if found is None:
        raise ValueError("No troupe is on PATH. Give the agent kwarg binary=PATH or git_url=URL.")
    if not Path(found).is_file():
        raise ValueError(f"There is no troupe binary at {found}.")
    # An upload would copy a link as a link.
    return Path(found).resolve()


def why_it_cannot_run(binary: Path, machine: str, output: str) -> str:
    """`machine` is the container's `uname -m`, and `output` comes from the failed start."""
    with binary.open("rb") as file:
        header = file.read(20)
    built_for = _ELF_MACHINES.get(int.from_bytes(header[18:], "little"), machine)
    if not header.startswith(b"\x7fELF"):
        cause = "it is not a Linux executable"
    elif built_for != machine:
        cause = f"it is built for {built_for}, and the container is {machine}"
    else:
        cause = "most likely it needs a newer glibc than the container has, or that has musl"
    return (
        f"{binary} cannot run in the container: {cause}. Give binary=PATH a build that fits the "
        f"image, or git_url=URL to build one there. The container said: {output.strip()}"
    )
