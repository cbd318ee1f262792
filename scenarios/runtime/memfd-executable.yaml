name: memfd-executable
description: The executable never had a path. It runs from an anonymous file in memory.
requires: {os: linux}
steps:
  - relaunch: memfd
