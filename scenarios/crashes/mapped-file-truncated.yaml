name: mapped-file-truncated
description: A mapped file is cut short, and a page beyond its end is read.
tags: [crash]
requires: {os: linux}
steps:
  - exec: |
      import mmap, tempfile

      file = tempfile.TemporaryFile()
      file.truncate(1 << 20)
      mapping = mmap.mmap(file.fileno(), 0)
      file.truncate(0)
      mapping[1 << 19]
expect: {outcome: target-crash, message: killed by SIGBUS}
