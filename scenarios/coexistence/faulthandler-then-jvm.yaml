name: faulthandler-then-jvm
description: faulthandler comes first, so the JVM keeps SIGSEGV. It is the control for jvm-then-faulthandler.
tags: [jvm, control]
requires: {os: linux, packages: [jpype1], programs: [java]}
steps:
  - exec: import faulthandler; faulthandler.enable()
  - import: jpype
  - exec: jpype.startJVM("-XX:-UsePerfData")
  - exec: rig.null_check()
