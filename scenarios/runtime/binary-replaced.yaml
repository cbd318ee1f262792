name: binary-replaced
description: Another program takes the path of the file that holds the runtime.
steps:
  - relaunch: copy
  - attach
  - damage: {of: runtime, by: replace}
