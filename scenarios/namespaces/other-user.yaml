name: other-user
description: The target has dropped to another user, who cannot read a file that the subject leaves for it as root.
refs: [https://github.com/python/cpython/issues/143511]
requires: {os: linux, root: true}
steps:
  - exec: |
      import os
      os.setgid(65534)
      os.setuid(65534)
