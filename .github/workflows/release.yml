# A tag such as v0.1.0 makes a draft release, with a binary for each platform. V8 is compiled in.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: .ci/package

  binary:
    strategy:
      matrix:
        include:
          # A binary needs a C library at least as new as the one that it was built with.
          - { runner: ubuntu-22.04, platform: x86_64-linux }
          - { runner: ubuntu-22.04-arm, platform: aarch64-linux }
          - { runner: macos-15, platform: aarch64-macos }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      NAME: troupe-${{ github.ref_name }}-${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --locked --release -p troupe-cli --features v8
      - run: test "$(target/release/troupe --version)" = "troupe ${GITHUB_REF_NAME#v}"
      - run: .ci/smoke target/release/troupe --set script.engine=v8
      - run: |
          mkdir -p "$NAME/completions"
          cp target/release/troupe README.md LICENSE-* "$NAME"
          for shell in bash zsh fish; do
            "$NAME/troupe" completions "$shell" > "$NAME/completions/troupe.$shell"
          done
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: "*.tar.gz"
          if-no-files-found: error

  draft:
    needs: [package, binary]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes -- *.tar.gz SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
