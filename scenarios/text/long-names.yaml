name: long-names
description: A function's name and its file's name are each 5,000 characters long.
steps:
  - exec: |
      name = "f" * 5000
      exec(compile(f"def {name}(): rig.park()", "/folder" * 714 + ".py", "exec"))
      globals()[name]()
