name: thread-without-frames
description: A Python thread runs only C code, so it has a state and no frame.
steps:
  - exec: |
      import _thread, os
      _thread.start_new_thread(os.read, (os.pipe()[0], 1))
      while not _thread._count():
          os.sched_yield()
