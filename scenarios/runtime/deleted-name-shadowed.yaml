name: deleted-name-shadowed
description: The runtime's file is deleted, and another file really is named as the kernel names the deleted one.
requires: {os: linux}
steps:
  - relaunch: copy
  - attach
  - damage: {of: runtime, by: shadow}
