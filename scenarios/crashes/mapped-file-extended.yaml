name: mapped-file-extended
description: A mapped file grows. It is the control for mapped-file-truncated.
tags: [crash, control]
requires: {os: linux}
steps:
  - exec: |
      import mmap, tempfile

      file = tempfile.TemporaryFile()
      file.truncate(1 << 20)
      mapping = mmap.mmap(file.fileno(), 0)
      file.truncate(2 << 20)
      mapping[1 << 19]
