name: sampler-thread-exited
description: A sampler in the process signals a thread that has exited, and spins for ever.
tags: [freeze]
refs: [https://github.com/dask/distributed/issues/2608]
requires: {os: linux, programs: [cc], without: [fully-static]}
timeout: 1s
steps:
  - exec: sample = rig.build_sampler()
  - exec: |
      import os, threading
      victim = threading.Thread(target=int)
      victim.start()
      victim.join()
      # `join` returns a moment before the thread is gone, and it could still answer.
      while os.path.exists(f"/proc/self/task/{victim.native_id}"):
          os.sched_yield()
  - exec: sample(victim.native_id)
expect: {outcome: target-hang, message: spinning}
