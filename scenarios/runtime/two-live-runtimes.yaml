name: two-live-runtimes
description: A second copy of libpython is started, and a thread waits inside it. Both runtimes have stacks to report.
tags: [duplicate]
build: shared
steps:
  - exec: rig.second_runtime()
