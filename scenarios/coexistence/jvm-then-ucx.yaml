name: jvm-then-ucx
description: UCX takes SIGSEGV from a running JVM, whose next null check is then a crash.
tags: [jvm]
refs: [https://github.com/dask-contrib/dask-sql/issues/297]
requires: {os: linux, packages: [jpype1], programs: [java], libraries: [libucs.so.0]}
env: {UCX_HANDLE_ERRORS: bt}
steps:
  - import: jpype
  - exec: jpype.startJVM("-XX:-UsePerfData")
  - dlopen: libucs.so.0
  # UCX raises the signal again, and the JVM takes the sender's uid and pid for the fault's address. As root with a pid
  # below the page size, as in a new container, that passes for a null pointer, and the JVM lives.
  - exec: |
      import mmap, os
      if os.getuid() == 0 and os.getpid() < mmap.PAGESIZE:
          try:
              os.setresuid(65534, -1, -1)
          except OSError:
              rig.skip("the JVM survives as root with so low a pid, and there is no other user to become")
  - exec: rig.null_check()
  # If a thread of the JVM's own has faulted first, the crash is still under way.
  - exec: import time; time.sleep(10)
expect: {outcome: target-crash, message: killed by SIG}
