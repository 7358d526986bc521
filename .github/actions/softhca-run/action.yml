# SPDX-License-Identifier: GPL-2.0
name: softhca-run
description: Run a script on a cluster of software RDMA adapters, in a virtual machine on the runner.

inputs:
  run:
    description: >-
      A bash script. It has the step's environment, and can write to the workspace. Without one, the action only puts
      softhca-run on the PATH of the later steps.
    default: ''
  options:
    description: Options of softhca-run, quoted as for a shell, such as --nodes 2 --loss 1.
    default: ''
  working-directory:
    description: Where the script starts.
    default: .

runs:
  using: composite
  steps:
    - name: Open /dev/kvm to this user, and find the cache's key
      id: prepare
      shell: bash
      run: |
        if [ -e /dev/kvm ] && [ ! -w /dev/kvm ]; then
          echo 'KERNEL=="kvm", MODE="0666"' | sudo -n tee /etc/udev/rules.d/99-softhca-kvm.rules >/dev/null &&
            sudo -n chmod 666 /dev/kvm || echo '::warning::/dev/kvm cannot be opened, so the guest is emulated'
        fi
        cd "$GITHUB_ACTION_PATH/../../.."
        system=$(sha256sum </etc/os-release | cut -c1-8)
        sources=$(find Kbuild core hw scripts shim uapi -type f | sort | xargs sha256sum | sha256sum | cut -c1-16)
        echo "key=softhca-$system-$sources" >>"$GITHUB_OUTPUT"
        echo "directory=${XDG_CACHE_HOME:-$HOME/.cache}/softhca" >>"$GITHUB_OUTPUT"
    - name: Keep the kernel and the module
      uses: actions/cache@v4
      with:
        path: ${{ steps.prepare.outputs.directory }}
        key: ${{ steps.prepare.outputs.key }}
    - name: Run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        SOFTHCA_RUN_OPTIONS: ${{ inputs.options }}
        SOFTHCA_RUN_SCRIPT: ${{ inputs.run }}
      run: '"$GITHUB_ACTION_PATH/run"'
