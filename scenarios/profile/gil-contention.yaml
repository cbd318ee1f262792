name: gil-contention
description: Two threads compute at once. With a GIL each waits for half of the time; without one, both run.
tags: [profile]
racy: {wrong: 10%, error: 100%}
steps:
  - exec: |
      import sys
      # The threads take many turns in the time that is measured, so chance does not decide the shares.
      sys.setswitchinterval(0.0005)

      def split_words():
          words = []
          for number in range(30):
              words += f"{number} green bottles".split()
          return words

      def count_words():
          counts = {}
          for word in split_words():
              counts[word] = counts.get(word, 0) + 1

      def square(number):
          return number * number % 1009 + number // 7

      def add_squares():
          total = 0
          for number in range(50):
              total += square(number)
  - busy: count_words
  - busy: add_squares
  - measure_profile
  - keep_attached: {rate: 1000, samples: 1000}
