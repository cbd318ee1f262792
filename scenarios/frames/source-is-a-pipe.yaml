name: source-is-a-pipe
description: A frame's source file is a named pipe, so a tool that opens it waits for a writer.
steps:
  - exec: |
      import os
      os.mkfifo("piped.py")
      exec(compile("def piped(): rig.park()", os.path.abspath("piped.py"), "exec"), globals())
      piped()
