name: join-under-lock
description: A thread holds a lock, and joins a thread that wants it.
tags: [hangs]
requires: {os: linux}
timeout: 1s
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
expect: {outcome: target-hang, message: deadlocked}
