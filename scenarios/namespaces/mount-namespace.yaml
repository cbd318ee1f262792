name: mount-namespace
description: The interpreter's files exist only in the target's own mount namespace.
refs: [https://github.com/benfred/py-spy/issues/49]
requires: {os: linux}
steps:
  - relaunch: mount-namespace
