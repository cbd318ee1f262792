name: decoy-library
description: A library has the name, section, symbol and cookie of a runtime, and nothing behind them.
tags: [duplicate]
requires: {os: linux, programs: [cc]}
steps:
  - exec: |
      import sys
      decoy = rig.compile_c(
          '__attribute__((section(".PyRuntime"))) char _PyRuntime[4096] = "xdebugpy";',
          "libpython%d.%d.so" % sys.version_info[:2],
      )
  - attach
  - exec: rig.dlopen(decoy)
