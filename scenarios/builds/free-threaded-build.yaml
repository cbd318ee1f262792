name: free-threaded-build
description: A build without the GIL, in which each thread runs its own copy of a function's bytecode.
refs: [https://github.com/benfred/py-spy/issues/711]
requires: {traits: [free-threaded]}
steps:
  - exec: |
      def warm(depth):
          for _ in range(100):
              depth += 0
          return warm(depth - 1) if depth else rig.sleep_here()

      for name in "abc":
          rig.thread(lambda: warm(20), name)
