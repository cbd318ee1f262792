name: switching-generators
description: Two generators take turns, and their frames, which lie outside the thread's stack, are linked and unlinked.
racy: {wrong: 0.5%, error: 15%}
steps:
  - exec: |
      def left():
          while True:
              yield

      def right():
          while True:
              yield

      one, other = left(), right()

      def switch():
          next(one)
          next(other)
  - busy: switch
  - measure_profile: {tolerance: 15, optional: true}
  - keep_attached: {rate: 2000, samples: 1000}
