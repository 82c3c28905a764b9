# Copy this to .github/workflows/, set SCENARIO below, and create the repository variables
# SOAKLOOP_GIT_URL and SOAKLOOP_GIT_REV.
name: Sharded soak

on:
  workflow_dispatch:

permissions:
  contents: read

env:
  SCENARIO: soak.toml
  DURATION: 1h
  # Keep this equal to the length of the matrix.
  SHARDS: 4

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - name: Build soakloop
        env:
          SOAKLOOP_GIT_URL: ${{ vars.SOAKLOOP_GIT_URL }}
          SOAKLOOP_GIT_REV: ${{ vars.SOAKLOOP_GIT_REV }}
        run: |
          : "${SOAKLOOP_GIT_URL:?set this repository variable to the git URL of soakloop}"
          : "${SOAKLOOP_GIT_REV:?set this repository variable to a commit of soakloop}"
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 install --locked --root . --git "$SOAKLOOP_GIT_URL" --rev "$SOAKLOOP_GIT_REV" soakloop

      - uses: actions/upload-artifact@v4
        with:
          name: soakloop
          path: bin/soakloop
          overwrite: true

  soak:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    strategy:
      # With true, the first anomaly cancels the other shards.
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: actions/download-artifact@v4
        with:
          name: soakloop
          path: ${{ runner.temp }}/bin

      # An artifact keeps no file modes.
      - name: Install soakloop
        run: sudo install "$RUNNER_TEMP/bin/soakloop" /usr/local/bin/

      # Start this shard's own cluster here, unless the scenario uses the embedded one or none.

      - name: Soak
        # This is shorter than the job's limit, so that the steps below still get their turn.
        timeout-minutes: 320
        # With exec, the signal that cancels the step reaches soakloop and not only the shell.
        run: |
          exec soakloop run "$SCENARIO" --duration "$DURATION" --seed "$GITHUB_RUN_ID" \
            --shard "$SHARD/$SHARDS" --out "$RUNNER_TEMP/soak"

      # Every attempt is kept and merged, so a second one that passes cannot hide an anomaly.
      - name: Upload the run directory
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}-attempt-${{ github.run_attempt }}
          path: ${{ runner.temp }}/soak
          retention-days: 14

      - name: End what the run still holds
        if: always()
        run: |
          if [ -e "$RUNNER_TEMP/soak/journal.jsonl" ]; then
            soakloop stop "$RUNNER_TEMP/soak"
          fi

  merge:
    needs: [build, soak]
    if: always() && needs.build.result == 'success'
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/download-artifact@v4

      - name: Merge the shards
        run: |
          sudo install soakloop/soakloop /usr/local/bin/
          # A report of only some shards could read as clean, so none is written then.
          missing=0
          for shard in $(seq "$SHARDS"); do
            if ! compgen -G "shard-$shard-*/journal.jsonl" >/dev/null; then
              echo "::error::Shard $shard/$SHARDS is missing"
              missing=1
            fi
          done
          [ "$missing" = 0 ]
          mkdir merged
          soakloop report shard-* --format markdown >>"$GITHUB_STEP_SUMMARY"
          soakloop report shard-* --format html --output merged/report.html
          soakloop report shard-* --format junit --output merged/junit.xml
          soakloop report shard-* --format json --output merged/result.json
          jq --exit-status '.verdict == "clean"' merged/result.json

      - name: Upload the merged reports
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: merged-attempt-${{ github.run_attempt }}
          path: merged
          retention-days: 14
