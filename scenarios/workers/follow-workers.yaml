name: follow-workers
description: A sampler that follows subprocesses must find workers that start after it.
checks: [subprocesses]
steps:
  - keep_attached: {samples: 100}
  - fork: {method: fork, workers: 2}
