name: unlimited-stack
description: With no limit on the stack, the kernel puts libraries below the executable, so a dormant libpython comes first.
tags: [duplicate, static]
requires: {os: linux, traits: [static, libpython]}
steps:
  - relaunch: unlimited-stack
  - import: ctypes
  - attach
  - dlopen: libpython
