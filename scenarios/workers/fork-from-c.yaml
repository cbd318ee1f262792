name: fork-from-c
description: C code forks and tells the interpreter nothing, so the child's thread state keeps the parent's thread id.
tags: [fork]
steps:
  - exec: |
      import ctypes

      if ctypes.PyDLL(None).fork() == 0:
          rig.park()
      rig.await_workers(1)
