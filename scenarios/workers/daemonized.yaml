name: daemonized
description: A worker forks twice and leaves the session, so it is nobody's child that the target knows.
tags: [fork]
steps:
  - exec: |
      import os
      if os.fork() == 0:
          os.setsid()
          if os.fork() == 0:
              rig.park()
          os._exit(0)
      os.wait()
      rig.await_workers(1)
