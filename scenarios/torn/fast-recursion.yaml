name: fast-recursion
description: A thread recurses and unwinds at speed, so frames are freed while they are being followed.
refs: [https://github.com/benfred/py-spy/issues/56]
racy: {wrong: 0.5%, error: 15%}
steps:
  - exec: |
      def descend(depth):
          if depth:
              descend(depth - 1)
  - busy: "lambda: descend(60)"
  - measure_profile: {tolerance: 15, optional: true}
  - keep_attached: {rate: 2000, samples: 1000}
