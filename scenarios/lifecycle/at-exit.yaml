name: at-exit
description: The main program has ended, and an exit handler is running.
steps:
  - exec: |
      import atexit, sys
      atexit.register(lambda: rig.park())
      sys.exit()
