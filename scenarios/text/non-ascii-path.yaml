name: non-ascii-path
description: The name of a source file is not ASCII.
refs: [https://github.com/python/cpython/issues/149214]
steps:
  - exec: |
      exec(compile("def wait(): rig.park()", "/données/模块.py", "exec"))
      wait()
