name: children-exit-at-once
description: Children end before a sampler that follows subprocesses can read them, and stay as zombies.
checks: [subprocesses]
steps:
  - keep_attached
  - exec: |
      import os
      for _ in range(50):
          # The pipe closes as the child exits. `os.waitid` could tell too, but macOS has it only from 3.13.
          exited, held = os.pipe()
          if os.fork() == 0:
              os._exit(0)
          os.close(held)
          os.read(exited, 1)
          os.close(exited)
