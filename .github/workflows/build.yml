name: build

on: [push, pull_request]

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # The scripts name Debian's packages.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt
      - run: bash .ci/run

  wheels:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-22.04 }
          - { os: ubuntu-22.04-arm }
          - { os: macos-15-intel }
          - { os: macos-15 }
          - { os: windows-2025 }
          # Unicorn does not support this host.
          - { os: windows-11-arm, no-unicorn: 1 }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: dtolnay/rust-toolchain@stable
      - run: pip wheel --no-deps --wheel-dir dist .
        env:
          EMU_NO_UNICORN: ${{ matrix.no-unicorn }}
      - name: Run the demo from the wheel, on every engine that all builds have
        run: |
          pip install dist/*.whl
          for engine in interp jit auto; do emu run firmware-tests/runner/corstone320.elf --engine "$engine"; done
          python -c 'import corstone_emu as emu; assert emu.Firmware("firmware-tests/runner/corstone320.elf").start().run()'
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist
