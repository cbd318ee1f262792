name: thread-names
description: Threads have names, and one was renamed after it started.
refs: [https://github.com/benfred/py-spy/issues/852]
checks: [thread-names]
steps:
  - threads: {count: 2, name: ingest}
  - exec: |
      import threading
      threading.enumerate()[-1].name = "renamed später"
