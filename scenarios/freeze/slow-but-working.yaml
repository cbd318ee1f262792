name: slow-but-working
description: A step computes in silence for longer than the timeout. It is no hang, however loaded the machine.
tags: [freeze, control]
timeout: 1s
steps:
  - exec: |
      import time
      while time.process_time() < 1.5:
          total = sum(number * number for number in range(100_000))
