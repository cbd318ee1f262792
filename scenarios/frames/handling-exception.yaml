name: handling-exception
description: The thread waits in a `finally` block during an exception, in the copy of that block which lies out of order.
steps:
  - exec: |
      def cleanup():
          try:
              raise KeyError
          finally:
              rig.park()

      cleanup()
