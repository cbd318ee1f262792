name: collection-waiting
description: The garbage collector has called a finalizer, which waits and has released the GIL.
checks: [collection]
steps:
  - threads: 1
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
