name: debug-build
description: A debug build, whose objects and names of files differ from a release's.
refs: [https://github.com/benfred/py-spy/issues/173]
requires: {traits: [debug]}
steps:
  - threads: {count: 2, depth: 3}
