# The part of `.ci/run` that needs no outside test files.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_INCREMENTAL: "0"
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - run: cargo fmt --check
      - run: cargo clippy --locked --workspace --all-targets --features v8,troupe-fuzz/targets -- -D warnings
      - run: cargo test --workspace
      # This system refuses user namespaces, so these show the sandbox without them.
      - run: cargo test --workspace --test e2e -- --ignored sandbox::traps sandbox::network
      - run: npm ci && npm run check
      - run: npm ci && npm run check && npm test
        working-directory: bins/sdk
        env:
          TROUPE_BIN: ${{ github.workspace }}/target/debug/troupe

  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --locked -p troupe-cli
      - run: .ci/smoke target/debug/troupe

  macos-sandbox:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo test --locked -p troupe-process seatbelt
      - run: cargo build --locked -p troupe-cli
      # With no key the model's check fails, so only the sandbox's is looked at.
      - name: Try each of the sandbox's promises under Seatbelt
        run: |
          target/debug/troupe doctor -o json > doctor.json || true
          jq -e '.checks[] | select(.name == "confinement") | debug | .status == "ok"' doctor.json
