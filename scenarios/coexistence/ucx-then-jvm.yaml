name: ucx-then-jvm
description: UCX comes first, so the JVM keeps SIGSEGV. It is the control for jvm-then-ucx.
tags: [jvm, control]
refs: [https://github.com/dask-contrib/dask-sql/issues/297]
requires: {os: linux, packages: [jpype1], programs: [java], libraries: [libucs.so.0]}
env: {UCX_HANDLE_ERRORS: bt}
steps:
  - dlopen: libucs.so.0
  - import: jpype
  - exec: jpype.startJVM("-XX:-UsePerfData")
  - exec: rig.null_check()
