name: deep-stack
description: A thread is 5,000 frames deep.
steps:
  - threads: {count: 1, depth: 5000}
