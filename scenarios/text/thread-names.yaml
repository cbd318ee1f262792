name: thread-names
description: Threads have names, and one was renamed after it started.
checks: [thread-names]
steps:
  - threads: {count: 2, name: ingest}
  - exec: |
      import threading
      threading.enumerate()[-1].name = "renamed später"
