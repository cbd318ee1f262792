name: huge-frame
description: A function has 5,000 local variables, so its frame needs a chunk of the interpreter's stack to itself.
steps:
  - exec: |
      def wide():
          rig.park()

      # The variables are added to the code object, so that its instructions and its table of lines stay small.
      names = tuple(f"v{number}" for number in range(5000))
      wide.__code__ = wide.__code__.replace(co_varnames=names, co_nlocals=len(names))
      wide()
