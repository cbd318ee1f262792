name: changed-root
description: The target has changed its root to an empty folder, so no path leads to its files from inside.
requires: {os: linux}
steps:
  - exec: |
      import os
      rig.enter_namespace("mount")
      rig.attach()
      os.makedirs("jail/proc")
      os.chroot("jail")
