name: private-copy
description: The interpreter runs from a copy of its files. It is the control for those that damage the copy.
tags: [control]
steps:
  - relaunch: copy
