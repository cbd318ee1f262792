name: undecodable-path
description: The name of a source file has a byte that is not UTF-8, which Python holds as half a surrogate pair.
steps:
  - exec: |
      exec(compile("def wait(): rig.park()", "/archive/caf\udce9.py", "exec"))
      wait()
