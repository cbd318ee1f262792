name: greenlet-switched
description: The thread runs in a greenlet, which has swapped the interpreter's stack for another.
requires: {packages: [greenlet]}
steps:
  - exec: |
      from greenlet import greenlet

      def suspended():
          main.switch()

      main = greenlet.getcurrent()
      other = greenlet(suspended)
      other.switch()
      greenlet(lambda: rig.park()).switch()
