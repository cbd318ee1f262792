name: subinterpreter
description: A thread waits inside a subinterpreter. Both interpreters have stacks to report.
steps:
  - exec: rig.subinterpreter()
