name: jit-enabled
description: The JIT is on, and has compiled the loop from which the thread is parked.
requires: {python: ">=3.14", traits: [jit]}
env: {PYTHON_JIT: "1"}
steps:
  - exec: |
      import sys
      rig.require(sys._jit.is_enabled(), "the JIT is off")

      def step(number):
          if number == 50_000:
              rig.park()

      def hot():
          for number in range(100_000):
              step(number)

      hot()
