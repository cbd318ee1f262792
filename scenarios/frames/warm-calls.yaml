name: warm-calls
description: Callers wait at specialized instructions with inline caches, in a statement that spans several lines.
steps:
  - exec: |
      class Table:
          def __getitem__(self, number):
              return self.last if number == 999 else 0

          @property
          def last(self):
              rig.park()

      def total(table):
          return [
              1
              + table[number]
              + 2
              for number in range(1000)
          ]

      total(Table())
