name: non-ascii-path
description: The name of a source file is not ASCII.
steps:
  - exec: |
      exec(compile("def wait(): rig.park()", "/données/模块.py", "exec"))
      wait()
