name: fork-while-locked
description: A process forks while another of its threads holds a lock, and the child waits for that lock.
tags: [hangs]
requires: {os: linux}
timeout: 1s
steps:
  - exec: |
      import os, threading, warnings
      warnings.simplefilter("ignore", DeprecationWarning)
      pen, inside, leave = threading.Lock(), threading.Event(), threading.Event()

      def write():
          with pen:
              inside.set()
              leave.wait()

      def write_in_a_child():
          child = os.fork()
          if child == 0:
              with pen:
                  os._exit(0)
          leave.set()
          os.waitpid(child, 0)

      writer = threading.Thread(target=write, name="writer")
      writer.start()
      inside.wait()
  - exec: |
      write_in_a_child()
expect: {outcome: target-hang, message: deadlocked}
