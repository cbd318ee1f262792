name: virtual-environment
description: The interpreter is reached through a virtual environment's link, whose folder holds no library.
requires: {without: [frozen]}
steps:
  - exec: |
      import sys, venv
      venv.create("env", symlinks=True)
      sys.executable = "env/bin/python"
  - relaunch: exec
  - exec: |
      import sys
      rig.require(sys.prefix.endswith("/env"), "the interpreter is not in the virtual environment")
