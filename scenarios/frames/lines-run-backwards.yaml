name: lines-run-backwards
description: The waiting instruction's line is 300 before that of the one ahead of it, which takes a long entry to encode.
steps:
  - exec: |
      source = "def wait(): (lambda _: rig.park())(" + "\n" * 300 + "len(''))"
      exec(compile(source, "/generated/backwards.py", "exec"))
      wait()
