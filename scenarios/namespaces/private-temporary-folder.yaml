name: private-temporary-folder
description: The target has a temporary folder of its own, as under systemd, and cannot see a script left for it outside.
requires: {os: linux}
steps:
  - exec: |
      import os
      rig.enter_namespace("mount")
      rig.mount_empty(os.getcwd())
