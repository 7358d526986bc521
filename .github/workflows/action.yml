# SPDX-License-Identifier: GPL-2.0
# Tries the action on GitHub's own runners, when someone asks for that.
name: action
on: workflow_dispatch

jobs:
  rping:
    strategy:
      matrix:
        system: [ubuntu-22.04, ubuntu-24.04]
    runs-on: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/softhca-run
        with:
          options: --nodes 2 --require-traffic --timeout 5min
          run: |
            rping -s -C 10 &
            until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done
            on-node node2 rping -c -a node1 -C 10 -V
