name: generator-pipeline
description: Values pass through a chain of generators, whose frames join and leave the stack at each item.
tags: [profile]
racy: {wrong: 10%, error: 100%}
steps:
  - exec: |
      def numbers():
          for number in range(30):
              yield number * number % 97

      def delegate(source):
          yield from source

      def as_text(source):
          for number in source:
              yield f"{number:04x}-{number / 3:.2f}"

      def long_enough(source):
          for text in source:
              if len(text.strip("0")) > 6:
                  yield text.upper()

      def drain():
          for _ in long_enough(as_text(delegate(numbers()))):
              pass
  - busy: drain
  - measure_profile
  - keep_attached: {rate: 1000, samples: 1000}
