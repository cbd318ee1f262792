name: finalizer-retakes-rlock
description: The same finalizer takes a reentrant lock. It is the control for finalizer-retakes-lock.
tags: [hangs, control]
requires: {os: linux}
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
      registry = threading.RLock()
      sweep([Entry()])
