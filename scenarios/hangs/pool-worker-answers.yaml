name: pool-worker-answers
description: The worker survives its job. It is the control for pool-worker-killed.
tags: [hangs, control]
requires: {os: linux, without: [fully-static]}
steps:
  - exec: |
      import multiprocessing, signal
      pool = multiprocessing.get_context("fork").Pool(2)
  - exec: |
      pool.apply(signal.raise_signal, [signal.SIGCONT])
      pool.close()
      pool.join()
