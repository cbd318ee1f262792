name: steady-loop
description: A thread computes in one function. It is the control for the others of its family.
tags: [control]
racy: {wrong: 0.5%, error: 15%}
steps:
  - exec: |
      def compute():
          for _ in range(100_000):
              pass
  - busy: compute
  - measure_profile: {tolerance: 15, optional: true}
  - keep_attached: {rate: 2000, samples: 1000}
