name: unwinding-exceptions
description: Exceptions unwind several frames at once, without the returns that would clear them in order.
racy: {wrong: 0.5%, error: 15%}
steps:
  - exec: |
      def fail(): raise KeyError
      def middle(): fail()
      def succeed(): pass

      def attempt():
          try:
              middle()
          except KeyError:
              succeed()
  - busy: attempt
  - measure_profile: {tolerance: 15, optional: true}
  - keep_attached: {rate: 2000, samples: 1000}
