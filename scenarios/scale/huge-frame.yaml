name: huge-frame
description: A function has 5,000 local variables, so its frame needs a chunk of the interpreter's stack to itself.
steps:
  - exec: |
      names = " = ".join(f"v{number}" for number in range(5000))
      exec(compile(f"def wide():\n    {names} = 0\n    rig.park()", "/generated/wide.py", "exec"))
      wide()
