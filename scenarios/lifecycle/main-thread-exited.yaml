name: main-thread-exited
description: The main thread has exited and others run on, so the process's own id names a zombie.
steps:
  - exec: rig.exit_main_thread()
