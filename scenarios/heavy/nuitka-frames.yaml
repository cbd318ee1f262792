name: nuitka-frames
description: The stack passes through functions that Nuitka has compiled, which keep their lines in a place of their own.
tags: [heavy]
# Nuitka has no wheel, so the interpreter must have it already.
requires: {packages: [nuitka], programs: [cc]}
timeout: 10m
steps:
  - exec: |
      import os, subprocess, sys

      with open("compiled.py", "w") as file:
          file.write("def inner(call):\n    x = 1\n    call()\n\ndef outer(call):\n    y = 2\n    inner(call)\n")
      subprocess.run([sys.executable, "-m", "nuitka", "--quiet", "--module", "compiled.py"], check=True)
      sys.path.insert(0, os.getcwd())
  - exec: |
      import compiled

      rig.require(hasattr(compiled, "__compiled__"), "the module is not compiled")

      def called_back():
          rig.park()

      compiled.outer(called_back)
