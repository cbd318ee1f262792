name: join-after-lock
description: The lock is released before the join. It is the control for join-under-lock.
tags: [hangs, control]
requires: {os: linux}
steps:
  - exec: |
      import threading
      guard = threading.Lock()

      def save():
          with guard:
              pass

      saver = threading.Thread(target=save, name="saver")
  - exec: |
      with guard:
          saver.start()
      saver.join()
