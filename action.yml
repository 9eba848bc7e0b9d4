name: Assize
description: Gate a pull request on a security assessment that its own files cannot reconfigure.
branding:
  icon: shield
  color: gray-dark

inputs:
  path:
    description: The folder to assess, in the checkout.
    default: .
  config:
    description: >-
      The configuration's path from the repository's root. A pull request gets that of its base.
      Without this input, assize.toml is used if it exists.
    default: ""
  cache:
    description: >-
      With `true`, keep the built command and the store between runs. That trusts everyone whose
      pull requests can run a workflow, since they can write the cache.
    default: "false"

outputs:
  verdict:
    description: SATISFIED, FAILED or INDETERMINATE. It is empty if nothing was sealed.
    value: ${{ steps.gate.outputs.verdict }}
  sarif:
    description: The path of a SARIF file to upload. It is empty if nothing was sealed.
    value: ${{ steps.gate.outputs.sarif }}

runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install" --digest >> "$GITHUB_OUTPUT"'

    - id: built
      if: inputs.cache == 'true'
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ runner.temp }}/assize/bin
        key: assize-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.digest }}

    - shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install"'

    - if: inputs.cache == 'true' && steps.built.outputs.cache-hit != 'true'
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ runner.temp }}/assize/bin
        key: ${{ steps.built.outputs.cache-primary-key }}

    - id: store
      if: inputs.cache == 'true'
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ runner.temp }}/assize/store
        key: assize-store-${{ steps.source.outputs.digest }}-${{ github.job }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: assize-store-${{ steps.source.outputs.digest }}-${{ github.job }}-

    - id: gate
      shell: bash
      env:
        SUBJECT: ${{ inputs.path }}
        CONFIG: ${{ inputs.config }}
        PULL_REQUEST_HEAD: ${{ github.event.pull_request.head.sha }}
        MERGE_GROUP_BASE: ${{ github.event.merge_group.base_sha }}
      run: '"$GITHUB_ACTION_PATH/action/gate"'

    # Finished units are worth keeping even if the gate fails or the job is canceled.
    - if: always() && steps.store.outcome == 'success'
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ runner.temp }}/assize/store
        key: ${{ steps.store.outputs.cache-primary-key }}
