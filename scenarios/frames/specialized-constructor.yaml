name: specialized-constructor
description: A warm call of a class is specialized, which puts a frame that Python never shows under `__init__`.
steps:
  - exec: |
      class Point:
          def __init__(self, number):
              if number == 999:
                  rig.park()

      def build():
          for number in range(1000):
              Point(number)

      build()
