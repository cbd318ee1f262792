name: many-threads
description: 500 threads are parked.
attaches: 1
steps:
  - threads: {count: 500, depth: 3}
