name: in-step-with-the-sampler
description: The program repeats once a millisecond by the clock, as the sampler does. Each of four functions takes a quarter.
tags: [profile]
racy: {wrong: 10%, error: 100%}
steps:
  - exec: |
      from time import monotonic_ns

      def first():
          while monotonic_ns() // 250_000 % 4 == 0: pass

      def second():
          while monotonic_ns() // 250_000 % 4 == 1: pass

      def third():
          while monotonic_ns() // 250_000 % 4 == 2: pass

      def fourth():
          while monotonic_ns() // 250_000 % 4 == 3: pass

      def cycle():
          first()
          second()
          third()
          fourth()
  - busy: cycle
  - measure_profile
  - keep_attached: {rate: 1000, samples: 1000}
