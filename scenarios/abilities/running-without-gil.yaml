name: running-without-gil
description: One thread computes in C and has released the GIL. Two others sleep.
requires: {os: linux, programs: [cc]}
checks: [activity]
steps:
  - threads: 2
  - exec: rig.wait_in_c(spinning=True)
