#!/usr/bin/env bash
# Runs every example with a scripted model and a temporary home, and checks what it prints.
set -euo pipefail
cd "$(dirname "$0")/../.."

cargo build --workspace --examples
home="$(mktemp -d)"
trap 'rm -r "$home"' EXIT
echo 'model = "scripted/actors/examples/scripted.toml"' > "$home/config.toml"

check() {
  printed="$(env -i PATH="$PATH" TROUPE_HOME="$home" "${CARGO_TARGET_DIR:-target}/debug/examples/$1")"
  printf '%s:\n%s\n\n' "$1" "$printed"
  [[ $printed == *"$2"* ]] || { echo "$1 did not print: $2" >&2; exit 1; }
}

check one_agent 'Done: The library is in actors'
check custom_tool 'Order 45 of nut'
check map_reduce 'Done: 4 of 4 tasks'
check custom_supervisor $'taking it up again\nDone: The library is in actors'
