name: fork-from-thread
description: A thread forks, so the child's only thread has a state that was made for another thread id.
tags: [fork]
steps:
  - threads: 2
  - exec: |
      import os, threading

      def forker():
          if os.fork() == 0:
              rig.park()

      thread = threading.Thread(target=forker, name="forker")
      thread.start()
      thread.join()
      rig.await_workers(1)
