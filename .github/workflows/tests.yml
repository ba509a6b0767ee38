name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # gradepack runs on the last of these, which is its oldest Python, and grades on the first.
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.13
            3.10
      # On macOS most tests give --no-sandbox, so they would pass even if Seatbelt did not work.
      - name: Grade HW03's solution under confinement
        shell: bash
        run: python3 build.py grade hw03 solution/hw03 | tee "$RUNNER_TEMP/grade.txt"
      - name: Check that it earned full marks
        run: grep "Score. 75 / 75" "$RUNNER_TEMP/grade.txt"
      - name: Run the table of ordinary Python under confinement
        if: ${{ !cancelled() }}
        run: |
          python3 -m venv "$RUNNER_TEMP/table"
          "$RUNNER_TEMP/table/bin/python" -m pip install --quiet --editable ".[test]"
          "$RUNNER_TEMP/table/bin/python" -m pytest -q tests/confinement/test_ordinary_python.py
      - name: Run the tests
        if: ${{ !cancelled() }}
        run: python3 build.py selftest --all
