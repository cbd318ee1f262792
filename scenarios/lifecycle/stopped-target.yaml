name: stopped-target
description: The target is stopped by SIGSTOP. It must be read, and must stay stopped.
steps:
  - threads: 2
  - attach_stopped
