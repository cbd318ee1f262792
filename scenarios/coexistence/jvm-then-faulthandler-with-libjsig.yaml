name: jvm-then-faulthandler-with-libjsig
description: With libjsig preloaded, faulthandler cannot take SIGSEGV from the JVM.
tags: [jvm, control]
requires: {os: linux, packages: [jpype1], programs: [java]}
steps:
  - exec: import os; os.environ["LD_PRELOAD"] = rig.libjsig()
  - relaunch: exec
  - import: jpype
  - exec: jpype.startJVM("-XX:-UsePerfData")
  - exec: import faulthandler; faulthandler.enable()
  - exec: rig.null_check()
