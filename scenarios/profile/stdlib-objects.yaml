name: stdlib-objects
description: Code of the standard library copies nested data, walks a syntax tree and adds fractions.
tags: [profile]
racy: {wrong: 10%, error: 100%}
steps:
  - exec: |
      import ast, copy, fractions

      ORDER = {"id": 7, "lines": [{"item": "tea", "count": 2}, {"item": "cups", "count": 6}]}
      TREE = ast.parse("total = price * count + 1")

      def transform():
          copy.deepcopy(ORDER)
          for _ in ast.walk(TREE):
              pass
          total = fractions.Fraction(0)
          for denominator in range(1, 8):
              total += fractions.Fraction(1, denominator)
  - busy: transform
  - measure_profile
  - keep_attached: {rate: 1000, samples: 1000}
