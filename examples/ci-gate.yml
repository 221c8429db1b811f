# A GitHub Actions workflow that fails a pull request which makes the benchmark slower. Copy it to .github/workflows/.
# It assumes that cal is checked in at tools/cal, and that `make benchmark` builds ./benchmark.
name: performance
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-24.04
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          path: new
          submodules: true
      - uses: actions/checkout@v4
        with:
          path: old
          ref: ${{ github.event.pull_request.base.sha }}
      - name: Install cal
        run: |
          make -C new/tools/cal setup
          sudo make -C new/tools/cal -j4 install
          sudo sysctl kernel.perf_event_paranoid=2
      - name: Build both versions
        run: make -C old benchmark && make -C new benchmark
      - name: Compare them
        run: new/tools/cal/examples/ci-gate.sh old/benchmark new/benchmark >>"$GITHUB_STEP_SUMMARY"
