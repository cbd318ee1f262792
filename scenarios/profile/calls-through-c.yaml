name: calls-through-c
description: C code calls back into Python, as a sort key, through map, and as special methods.
tags: [profile]
racy: {wrong: 10%, error: 100%}
steps:
  - exec: |
      import functools

      class Score:
          def __init__(self, points):
              self.points = points * 7919 % 101

          def __lt__(self, other):
              return self.points % 50 < other.points % 50

      def label(score):
          return f"{score.points:3d}".replace(" ", "0")

      def add(total, score):
          return total + score.points * score.points % 13

      def rank():
          scores = sorted(map(Score, range(12)))
          scores.sort(key=label)
          functools.reduce(add, scores, 0)
  - busy: rank
  - measure_profile
  - keep_attached: {rate: 1000, samples: 1000}
