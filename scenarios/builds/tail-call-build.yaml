name: tail-call-build
description: The interpreter was built with tail calls, so that each instruction has a C function of its own.
requires: {python: ">=3.14", traits: [tail-call]}
steps:
  - threads: 1
