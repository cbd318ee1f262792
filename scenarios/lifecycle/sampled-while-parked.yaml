name: sampled-while-parked
description: A sampler is attached to a target that stands still. It is the control for every other use of a sampler.
tags: [control]
steps:
  - threads: {count: 2, depth: 3}
  - keep_attached
