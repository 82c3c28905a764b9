# Copy this to .github/workflows/, set SCENARIO below, and create the repository variables
# SOAKLOOP_GIT_URL and SOAKLOOP_GIT_REV.
name: Nightly soak

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Two runs on one cluster would report each other's objects.
concurrency:
  group: nightly-soak

env:
  SCENARIO: soak.toml
  DURATION: 4h

jobs:
  soak:
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Install soakloop
        env:
          SOAKLOOP_GIT_URL: ${{ vars.SOAKLOOP_GIT_URL }}
          SOAKLOOP_GIT_REV: ${{ vars.SOAKLOOP_GIT_REV }}
        run: |
          : "${SOAKLOOP_GIT_URL:?set this repository variable to the git URL of soakloop}"
          : "${SOAKLOOP_GIT_REV:?set this repository variable to a commit of soakloop}"
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 install --locked --git "$SOAKLOOP_GIT_URL" --rev "$SOAKLOOP_GIT_REV" soakloop

      # Start your cluster here, unless the scenario uses the embedded one or none.

      - name: Soak
        # This is shorter than the job's limit, so that the steps below still get their turn.
        timeout-minutes: 320
        # With exec, the signal that cancels the step reaches soakloop and not only the shell.
        run: exec soakloop run "$SCENARIO" --duration "$DURATION" --out "$RUNNER_TEMP/soak"

      - name: Upload the run directory
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: soak-${{ github.run_number }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/soak
          retention-days: 14

      # A freeze outlives the run, and its lock would block a cluster that outlives the job.
      - name: End what the run still holds
        if: always()
        run: |
          if [ -e "$RUNNER_TEMP/soak/journal.jsonl" ]; then
            soakloop stop "$RUNNER_TEMP/soak"
          fi
