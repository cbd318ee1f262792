name: bytecode-copies-grow
description: >-
  In a free-threaded build each thread has its own copy of a function's bytecode. After the sampler has seen the
  function, more threads enter it than its table of copies has room for.
requires: {python: ">=3.14", traits: [free-threaded]}
steps:
  - exec: |
      def wait():
          rig.sleep_here()

      rig.thread(wait, "first")
  - keep_attached
  - exec: |
      for number in range(40):
          rig.thread(wait, f"later-{number}")
