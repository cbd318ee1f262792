name: fork-after-unlock
description: The lock is released before the fork. It is the control for fork-while-locked.
tags: [hangs, control]
requires: {os: linux}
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
      leave.set()
      writer.join()
      write_in_a_child()
