name: collection-over
description: A garbage collection has ended, and the thread that ran it still holds the GIL.
tags: [control]
requires: {programs: [cc]}
checks: [collection]
steps:
  - exec: rig.wait_in_c(holding_gil=True)
  - exec: |
      import gc

      class Cycle:
          def __del__(self):
              pass

      rig.describe_collections()
      cycle = Cycle()
      cycle.itself = cycle
      del cycle
      gc.collect()
