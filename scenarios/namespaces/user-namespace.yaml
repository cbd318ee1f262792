name: user-namespace
description: The target is root of its own user namespace, as in a rootless container.
requires: {os: linux}
steps:
  - relaunch: user-namespace
