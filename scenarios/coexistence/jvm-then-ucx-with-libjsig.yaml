name: jvm-then-ucx-with-libjsig
description: With libjsig preloaded, UCX cannot take SIGSEGV from the JVM.
tags: [jvm, control]
refs: [https://github.com/dask-contrib/dask-sql/issues/297]
requires: {os: linux, packages: [jpype1], programs: [java], libraries: [libucs.so.0]}
env: {UCX_HANDLE_ERRORS: bt}
steps:
  - exec: import os; os.environ["LD_PRELOAD"] = rig.libjsig()
  - relaunch: exec
  - import: jpype
  - exec: jpype.startJVM("-XX:-UsePerfData")
  - dlopen: libucs.so.0
  - exec: rig.null_check()
