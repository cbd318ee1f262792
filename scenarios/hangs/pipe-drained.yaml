name: pipe-drained
description: The parent reads while it waits. It is the control for pipe-unread.
tags: [hangs, control]
requires: {os: linux, without: [fully-static]}
steps:
  - exec: |
      import subprocess
      child = subprocess.Popen(["head", "-c", "4000000", "/dev/zero"], stdout=subprocess.PIPE)
  - exec: |
      child.communicate()
