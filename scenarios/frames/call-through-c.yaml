name: call-through-c
description: The stack passes through a C function, `sorted`, and back into Python.
steps:
  - exec: |
      def key(item):
          rig.park()

      def outer():
          sorted([1], key=key)

      outer()
