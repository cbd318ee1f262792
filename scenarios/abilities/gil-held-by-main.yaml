name: gil-held-by-main
description: The main thread waits in a C function that keeps the GIL, beside two threads that sleep.
requires: {programs: [cc], without: [free-threaded]}
checks: [gil]
steps:
  - threads: 2
  - exec: rig.wait_in_c(holding_gil=True)
