name: pipe-unread
description: A parent waits for a child that has filled the pipe between them.
tags: [hangs]
requires: {os: linux, without: [fully-static]}
timeout: 1s
steps:
  - exec: |
      import subprocess
      child = subprocess.Popen(["head", "-c", "4000000", "/dev/zero"], stdout=subprocess.PIPE)
  - exec: |
      child.wait()
expect: {outcome: target-hang, message: deadlocked}
