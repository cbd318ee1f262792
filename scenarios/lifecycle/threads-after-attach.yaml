name: threads-after-attach
description: Threads start after the sampler has attached.
steps:
  - keep_attached
  - threads: {count: 2, depth: 3}
