name: finalizing
description: The runtime is finalizing, and a destructor is running.
steps:
  - exec: |
      import sys

      class Last:
          def __del__(self, rig=rig, sys=sys):
              rig.require(sys.is_finalizing(), "the runtime is not finalizing")
              rig.park()

      cycle = Last()
      cycle.itself = cycle
      __import__("gc").disable()
      del cycle
      sys.exit()
