# A GitHub Actions workflow, to copy to .github/workflows/. compare.md explains it.
name: Benchmarks

on:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  # A built-in suite, or the path of a suite file in the repository.
  SUITE: default

jobs:
  pull-request:
    # A self-hosted runner must not run the code of a fork.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux, x64, gpu]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          # HEAD merges the pull request into its base, which is thus the first parent.
          fetch-depth: 2
          persist-credentials: false
      - name: Compare with the base
        run: |
          export CARGO_TARGET_DIR="$RUNNER_TOOL_CACHE/crosskern/target"
          export CROSSKERN_RUNS="$PWD/runs" CROSSKERN_REPORTS="$PWD/reports"
          cargo xtask bench --against HEAD^ --suite "$SUITE" --device gpu
      - name: Summarise
        if: ${{ !cancelled() && hashFiles('runs/*.json') != '' }}
        run: |
          "$RUNNER_TOOL_CACHE/crosskern/target/release/crosskern" report runs/*.json --out summary.md
          cat summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: comparison
          path: |
            runs
            reports

  build:
    if: github.event_name != 'pull_request'
    # The binary needs a C library no older than this system's.
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v5
      - run: cargo xtask dist
      - uses: actions/upload-artifact@v4
        with:
          name: binary
          path: target/crosskern/dist/crosskern

  measure:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        # Naming the device makes a lost driver fail the job.
        include:
          - { runner: h100, device: cuda }
          - { runner: radeon, device: gpu }
          - { runner: epyc, device: cpu }
    runs-on: [self-hosted, linux, x64, "${{ matrix.runner }}"]
    timeout-minutes: 60
    steps:
      # Only a suite file needs the checkout.
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: binary
      - name: Measure, and compare with this machine's last run
        env:
          NAME: ${{ matrix.runner }}
          DEVICE: ${{ matrix.device }}
        run: |
          export CROSSKERN_BASELINES="$RUNNER_TOOL_CACHE/crosskern/baselines"
          chmod +x crosskern
          ./crosskern bench --suite "$SUITE" --device "$DEVICE" --peers \
            --save-baseline nightly --out "run-$NAME.json"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: run-${{ matrix.runner }}
          path: run-${{ matrix.runner }}.json

  report:
    needs: [build, measure]
    # A machine that failed is the one to read about.
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Merge the run files
        run: |
          chmod +x crosskern
          ./crosskern report run-*.json --out report.html
          ./crosskern report run-*.json --out summary.md
          cat summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with:
          name: report
          path: report.html
