# A tag such as v1.2.3 builds the archives and drafts a release with them.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # The container decides which glibc the binary asks for: 2.35, whatever the runner has.
          - { os: ubuntu-24.04, container: "buildpack-deps:jammy", target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, container: "buildpack-deps:jammy", target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, container: "", target: aarch64-apple-darwin }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    defaults:
      run:
        shell: bash
    env:
      NAME: soakloop-${{ github.ref_name }}-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - name: Install rustup
        if: matrix.container != ''
        run: |
          curl --proto '=https' --fail --silent --show-error https://sh.rustup.rs | sh -s -- -y --default-toolchain none
          echo "$HOME/.cargo/bin" >> "$GITHUB_PATH"
      - name: Build
        run: |
          rustup toolchain install stable --profile minimal
          cargo +stable build --release --locked --package soakloop
      - name: Try the binary
        run: |
          test "$(target/release/soakloop --version)" = "soakloop ${GITHUB_REF_NAME#v}"
          target/release/soakloop run --no-cluster --up true --down true --out "$RUNNER_TEMP/run"
      - name: Pack
        run: |
          mkdir -p "$NAME/completions"
          cp target/release/soakloop LICENSE README.md "$NAME"
          for shell in bash zsh fish; do
            "$NAME/soakloop" completions "$shell" > "$NAME/completions/soakloop.$shell"
          done
          "$NAME/soakloop" man > "$NAME/soakloop.1"
          "$NAME/soakloop" schema > "$NAME/soakloop.schema.json"
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ env.NAME }}
          path: ${{ env.NAME }}.tar.gz

  release:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum ./*.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes ./*.tar.gz SHA256SUMS
