name: soakloop
description: Loop a scenario, or install, upgrade and uninstall the Helm charts that a change touches
branding: { icon: repeat, color: blue }

inputs:
  scenario:
    description: A scenario's file. Without one, the changed charts are looped
    default: ""
  charts:
    description: The folder in which to look for charts
    default: .
  base:
    description: The commit to compare with. If it is empty, every chart is looped
    default: ${{ github.event.pull_request.base.sha || github.event.before }}
  upgrade:
    description: Whether to upgrade each chart from the one at the base, true or false
    default: "true"
  flags:
    description: More flags for soakloop run, quoted as in a shell
    default: ""
  artifact:
    description: The name of the upload. Each job of a matrix needs its own
    default: soakloop

outputs:
  runs:
    description: The folder that has the run directories
    value: ${{ steps.plan.outputs.runs }}

runs:
  using: composite
  steps:
    - id: plan
      shell: bash
      env:
        FLAGS: ${{ inputs.flags }}
        SCENARIO: ${{ inputs.scenario }}
      run: '"$GITHUB_ACTION_PATH/action/prepare.sh" plan'

    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.plan.outputs.cache }}
        key: ${{ steps.plan.outputs.key }}

    - id: install
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/prepare.sh" install'

    # With exec, the signal that cancels the step reaches the script.
    - shell: bash
      env:
        SCENARIO: ${{ inputs.scenario }}
        CHARTS: ${{ inputs.charts }}
        BASE: ${{ inputs.base }}
        UPGRADE: ${{ inputs.upgrade }}
        FLAGS: ${{ inputs.flags }}
        RUNS: ${{ steps.plan.outputs.runs }}
        SOAKLOOP_CACHE_DIR: ${{ steps.plan.outputs.cache }}/control-plane
      run: exec "$GITHUB_ACTION_PATH/action/soak.sh"

    - if: always() && steps.install.outcome == 'success'
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.plan.outputs.runs }}
        if-no-files-found: ignore

    # actions/cache alone would save nothing after an anomaly.
    - if: >-
        !cancelled() && steps.cache.outputs.cache-hit != 'true' && steps.install.outcome == 'success'
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.plan.outputs.cache }}
        key: ${{ steps.plan.outputs.key }}
