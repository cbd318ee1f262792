name: children-exit-at-once
description: Children end before a sampler that follows subprocesses can read them, and stay as zombies.
checks: [subprocesses]
steps:
  - keep_attached
  - exec: |
      import os
      for _ in range(50):
          child = os.fork()
          if child == 0:
              os._exit(0)
          os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
