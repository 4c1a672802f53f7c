# Copy to .github/workflows/nightly.yml. The runner has the device, its driver and Oclgrind.
name: nightly kernels
on:
  schedule:
    - cron: "0 1 * * *"
  workflow_dispatch:
jobs:
  kreduce:
    runs-on: [self-hosted, linux]
    timeout-minutes: 330
    env:
      KREDUCE: ./tools/kreduce # a checkout, a wheel, or git+URL
    steps:
      - uses: actions/checkout@v4
      - name: Install
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install "$KREDUCE"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Check and reduce
        # exec, so that a cancelled job's signal reaches kreduce
        run: exec kreduce batch kernels -o reduced --baseline known-bugs.json --budget 5h
      - name: Summary
        if: always()
        run: cat reduced/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reduced
          path: reduced
          # A download needs these to resume, or for `kreduce report`. They hold your sources.
          include-hidden-files: true
