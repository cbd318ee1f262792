name: collection-under-way
description: The garbage collector has called a finalizer, which waits in C and keeps the GIL.
requires: {programs: [cc]}
checks: [collection]
steps:
  - threads: 1
  - exec: rig.wait_in_c(holding_gil=True)
  - exec: |
      import gc

      class Cycle:
          def __del__(self):
              rig.park()

      rig.describe_collections()
      cycle = Cycle()
      cycle.itself = cycle
      del cycle
      gc.collect()
