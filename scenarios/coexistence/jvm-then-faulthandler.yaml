name: jvm-then-faulthandler
description: faulthandler takes SIGSEGV from a running JVM, whose next null check is then a crash.
tags: [jvm]
requires: {os: linux, packages: [jpype1], programs: [java]}
steps:
  - import: jpype
  # Called from faulthandler, the JVM's own crash report can itself crash, and then stalls for 30 s.
  - exec: jpype.startJVM("-XX:-UsePerfData", "-XX:+SuppressFatalErrorMessage")
  - exec: import faulthandler; faulthandler.enable()
  - exec: rig.null_check()
expect: {outcome: target-crash, message: killed by SIG}
