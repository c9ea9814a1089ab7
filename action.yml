name: fsdplint
description: Find the checkpoint faults that crash, hang or corrupt FSDP training, before launch.
branding:
  icon: save
  color: orange

inputs:
  paths:
    description: The files and folders to check, one to a line.
    default: "."
  args:
    description: More options for `fsdplint check`, separated by spaces.
    default: ""
  sarif-file:
    description: Where to write a SARIF report as well, from the working directory.
    default: ""
  working-directory:
    description: The folder to run in.
    default: "."
  python-version:
    description: The Python that runs fsdplint. It need not be the project's.
    default: "3.12"

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - name: Install fsdplint
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/fsdplint"
        PATH="$RUNNER_TEMP/fsdplint/bin:$RUNNER_TEMP/fsdplint/Scripts:$PATH"
        python -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"

    # Inputs reach the shell as variables, so that none of them is ever run as code.
    - name: Check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_SARIF_FILE: ${{ inputs.sarif-file }}
        # A cache that came with a pull request must not answer for it.
        FSDPLINT_CACHE_DIR: ${{ runner.temp }}/fsdplint-cache
      run: |
        PATH="$RUNNER_TEMP/fsdplint/bin:$RUNNER_TEMP/fsdplint/Scripts:$PATH"
        read -r -d '' -a args <<< "$INPUT_ARGS" || true
        paths=()
        while IFS= read -r path; do
          if [ -n "$path" ]; then paths+=("$path"); fi
        done <<< "$INPUT_PATHS"
        status=0
        fsdplint check --output-format github "${args[@]}" -- "${paths[@]}" || status=$?
        if [ -n "$INPUT_SARIF_FILE" ] && [ "$status" -le 1 ]; then
          fsdplint check "${args[@]}" --output-format sarif --output-file "$INPUT_SARIF_FILE" -- "${paths[@]}" || status=$?
        fi
        exit "$status"
