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
          # The oldest image gives the binary the oldest glibc to ask for.
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.os }}
    env:
      NAME: soakloop-${{ github.ref_name }}-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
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
