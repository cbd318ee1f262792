name: pool-worker-killed
description: A pool's worker is killed with a job in hand, and the result never comes.
tags: [hangs]
requires: {os: linux, without: [fully-static]}
timeout: 1s
steps:
  - exec: |
      import multiprocessing, signal
      pool = multiprocessing.get_context("fork").Pool(2)
  - exec: |
      pool.apply(signal.raise_signal, [signal.SIGKILL])
expect: {outcome: target-hang, message: deadlocked}
