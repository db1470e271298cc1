# Copy this to .github/workflows/fuzz.yml, and put in your own build command.
# Set the repository's variable FUZZ_SIDECAR to where pip finds fuzz-sidecar: a git URL or a wheel.
name: Fuzz

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  security-events: write

jobs:
  fuzz:
    runs-on: ubuntu-latest
    container: debian:13
    timeout-minutes: 45
    steps:
      - name: Install
        env:
          FUZZ_SIDECAR: ${{ vars.FUZZ_SIDECAR }}
        run: |
          apt-get update
          apt-get install -y --no-install-recommends afl++ ca-certificates clang-19 cmake g++ git \
            libclang-rt-19-dev libxxhash-dev llvm-19 make python3-dev python3-venv valgrind xz-utils
          python3 -m venv /opt/sidecar
          /opt/sidecar/bin/pip install "$FUZZ_SIDECAR"
          echo /opt/sidecar/bin >>"$GITHUB_PATH"

      - uses: actions/checkout@v4

      - name: Keep libc++ for MSan
        uses: actions/cache@v4
        with:
          path: ~/.cache/fuzz-sidecar
          key: fuzz-sidecar-clang-19

      - name: Build
        run: sidecar build -- sh -c 'cmake -B build && cmake --build build'

      - name: Fuzz
        id: fuzz
        run: |
          touch known-bugs.txt
          sidecar fuzz sidecar-build -o out --time 600 --baseline known-bugs.txt

      - name: Report
        id: report
        if: ${{ !cancelled() && steps.fuzz.outcome != 'skipped' }}
        run: |
          sidecar report out -o bugs.sarif
          sidecar report out -o bugs.html

      - if: ${{ !cancelled() && steps.report.outcome == 'success' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: bugs.sarif
          category: fuzz-sidecar

      - if: ${{ failure() && steps.report.outcome == 'success' }}
        uses: actions/upload-artifact@v4
        with:
          name: bugs
          path: bugs.html
