name: exec-with-threads
description: A target with threads execs under a sampler. An exec waits for the other threads, which a tracer may hold.
timeout: 15s
steps:
  - threads: 8
  - keep_attached: {rate: 2000}
  - relaunch: exec
  - threads: 8
  - relaunch: exec
  - threads: 8
  - relaunch: exec
