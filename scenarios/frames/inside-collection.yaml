name: inside-collection
description: The thread is parked in a finalizer that the garbage collector has called.
steps:
  - exec: |
      import gc

      class Cycle:
          def __del__(self):
              rig.park()

      cycle = Cycle()
      cycle.itself = cycle
      del cycle
      gc.collect()
