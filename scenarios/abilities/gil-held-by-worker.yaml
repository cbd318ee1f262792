name: gil-held-by-worker
description: A worker waits in a C function that keeps the GIL, while the main thread and another sleep.
requires: {programs: [cc], without: [free-threaded]}
checks: [gil]
steps:
  - threads: 1
  - exec: |
      def hold():
          rig.wait_in_c(holding_gil=True)
          rig.park()

      rig.hand_over(hold, "holder")
