name: embedded-host
description: A host program loads the runtime as a plug-in, and no file is named like Python.
build: embedded
steps:
  - threads: {count: 2, depth: 3}
