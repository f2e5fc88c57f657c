#!/bin/sh
# build.sh URL REF BINARY: builds troupe from git, and leaves no toolchain for the task to find.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git init -q "$work/source"
cd "$work/source"
GIT_TERMINAL_PROMPT=0 git fetch -q --depth 1 -- "$1" "$2"
git checkout -q FETCH_HEAD

needed=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
present=$(cargo --version 2> /dev/null | cut -d ' ' -f 2)
if [ "$(printf '%s\n' "$needed" "$present" | sort -V | head -n 1)" != "$needed" ]; then
  export RUSTUP_HOME="$work/rustup" CARGO_HOME="$work/cargo" PATH="$work/cargo/bin:$PATH"
  curl --proto '=https' -fsS -o "$work/rustup.sh" https://sh.rustup.rs
  sh "$work/rustup.sh" -y --no-modify-path --profile minimal --default-toolchain "$needed"
fi

cargo install --locked --path bins/cli --root "$work/built" --target-dir "$work/target"
cp "$work/built/bin/troupe" "$3"
