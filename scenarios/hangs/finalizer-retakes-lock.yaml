name: finalizer-retakes-lock
description: A finalizer runs while its thread holds a lock, and takes that lock again.
tags: [hangs]
requires: {os: linux}
timeout: 1s
steps:
  - exec: |
      import threading

      class Entry:
          def __del__(self):
              with registry:
                  pass

      def sweep(entries):
          with registry:
              entries.clear()
  - exec: |
      registry = threading.Lock()
      sweep([Entry()])
expect: {outcome: target-hang, message: deadlocked}
