name: container-locals
description: A frame's variables are a list, a tuple, a dict and an integer of several digits.
checks: [locals]
steps:
  - exec: |
      def handle(items, pair):
          table = {"key": 1}
          large = 2**50
          rig.describe_locals()
          rig.park()

      handle([1, 2, 3], (4, "five"))
