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
  - exec: rig.null_check()
  # About 1 launch in 25 gets past that. If a thread of the JVM's own has faulted first, the crash is under way.
  - exec: import time; time.sleep(10)
expect: {outcome: target-crash, message: killed by SIG}
