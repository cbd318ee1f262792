name: sleep-and-work
description: A thread sleeps and computes by turns. A profile of wall time counts both, and so does the truth.
tags: [profile]
racy: {wrong: 10%, error: 100%}
steps:
  - exec: |
      import time

      def nap():
          time.sleep(0.0007)

      # It works by the clock. Otherwise whatever slowed the work, but not the sleep, would change the true shares.
      def calculate():
          end = time.monotonic() + 0.0004
          while time.monotonic() < end:
              pass

      def take_turns():
          nap()
          calculate()
  - busy: take_turns
  - measure_profile
  - keep_attached: {rate: 1000, samples: 1000}
