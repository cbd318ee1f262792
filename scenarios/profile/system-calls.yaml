name: system-calls
description: A brief system call takes about a fifth of a loop. A request to pause is noticed soonest on the way out of it.
tags: [profile]
racy: {wrong: 10%, error: 100%}
steps:
  - exec: |
      import os

      def ask_kernel():
          os.getppid()
          os.getppid()
          os.getppid()

      def calculate():
          total = 0
          for number in range(120):
              total += number * number

      def poll():
          ask_kernel()
          calculate()
  - busy: poll
  - measure_profile
  - keep_attached: {rate: 1000, samples: 1000}
