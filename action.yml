name: upheaval
description: Drills an upgrade and its rollback, in a lab on the runner by default, and posts the verdict to the job summary.

inputs:
  drill:
    description: The drill file. Without one, the lab's example runs.
    default: ""
  lab:
    description: With false, a drill that has no `lab` section runs on the cluster in KUBECONFIG, and can destroy it.
    default: "true"
  out:
    description: The folder for the journal and the reports. Without one, it is in upheaval-out, and named after the drill file.
    default: ""
  args:
    description: More arguments for `upheaval run`, one on each line.
    default: ""
  binary:
    description: The path of an upheaval binary. Without one, the release of the action's own version is downloaded.
    default: ""

outputs:
  exit-code:
    description: 0 for a pass, 1 for a failure, 2 for a bad drill file, 3 if the preflight refused, 4 if inconclusive.
    value: ${{ steps.drill.outputs.exit-code }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      run: '"$GITHUB_ACTION_PATH/.ci/action" install'
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        INPUT_BINARY: ${{ inputs.binary }}
        INPUT_DRILL: ${{ inputs.drill }}
    - id: cache
      if: inputs.lab == 'true'
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.install.outputs.cache-path }}
        key: ${{ steps.install.outputs.cache-key }}
    - id: drill
      shell: bash
      run: '"$GITHUB_ACTION_PATH/.ci/action" drill'
      env:
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_DRILL: ${{ inputs.drill }}
        INPUT_LAB: ${{ inputs.lab }}
        INPUT_OUT: ${{ inputs.out }}
    # After any verdict, since the lab has then installed all that it needs.
    - if: >-
        !cancelled() && inputs.lab == 'true' && steps.cache.outputs.cache-hit != 'true'
        && contains(fromJSON('["0", "1", "4"]'), steps.drill.outputs.exit-code)
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.install.outputs.cache-path }}
        key: ${{ steps.install.outputs.cache-key }}
