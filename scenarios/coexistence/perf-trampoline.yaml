name: perf-trampoline
description: Each call passes through a trampoline for perf, so every frame is entered from C.
requires: {python: ">=3.12"}
steps:
  - exec: |
      import os, sys
      try:
          sys.activate_stack_trampoline("perf")
      except ValueError as refusal:
          rig.skip(f"this build has no perf trampoline: {refusal}")
  - threads: {count: 1, depth: 5}
  - exec: os.unlink(f"/tmp/perf-{os.getpid()}.map")
