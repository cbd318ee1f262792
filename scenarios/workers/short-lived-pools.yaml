name: short-lived-pools
description: Pools come and go under a sampler that follows subprocesses, so processes die while they are being read.
refs: [https://github.com/benfred/py-spy/issues/732]
checks: [subprocesses]
steps:
  - keep_attached
  - exec: |
      import multiprocessing, time
      for _ in range(5):
          with multiprocessing.get_context("fork").Pool(2) as pool:
              pool.map(time.sleep, [0.06] * 2)
