name: binary-replaced
description: Another program takes the path of the file that holds the runtime.
refs: [https://github.com/benfred/py-spy/issues/109, https://github.com/python/cpython/issues/151029]
steps:
  - relaunch: copy
  - attach
  - damage: {of: runtime, by: replace}
