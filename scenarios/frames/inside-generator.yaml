name: inside-generator
description: The thread waits in a generator that another delegates to. Their frames lie in the generators.
steps:
  - exec: |
      def inner():
          yield rig.park()

      def outer():
          yield from inner()

      for _ in outer():
          pass
