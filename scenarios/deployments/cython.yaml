name: cython-frames
description: The stack passes through functions and a generator that Cython has compiled.
requires: {packages: [cython], programs: [cc]}
steps:
  - exec: |
      import os, subprocess, sys, sysconfig

      headers = sysconfig.get_path("include")
      if not os.path.exists(f"{headers}/Python.h"):
          rig.skip("this interpreter has no C headers")
      with open("compiled.pyx", "w") as file:
          file.write("def items(call):\n    yield call()\n\ndef drive(call):\n    return next(items(call))\n")
      subprocess.run([sys.executable, "-m", "cython", "-3", "compiled.pyx"], check=True)
      rig.compile_c(open("compiled.c").read(), "compiled.so", "-w", f"-I{headers}")
      sys.path.insert(0, os.getcwd())
  - exec: |
      import compiled

      def called_back():
          rig.park()

      compiled.drive(called_back)
