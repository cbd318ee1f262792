name: pid-namespace
description: The target is process 1 of its own PID namespace, as in a container, so its threads have two sets of ids.
requires: {os: linux}
steps:
  - relaunch: pid-namespace
  - threads: 2
