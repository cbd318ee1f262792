name: mount-namespace
description: The interpreter's files exist only in the target's own mount namespace.
steps:
  - relaunch: mount-namespace
