name: idle-with-gil
description: The thread that holds the GIL sleeps in a system call, so no thread is running.
requires: {os: linux, programs: [cc], without: [free-threaded]}
checks: [activity]
steps:
  - threads: 2
  - exec: rig.wait_in_c(holding_gil=True)
