name: undecodable-mapping
description: A data file is mapped whose name is not UTF-8, so neither is the kernel's list of mappings.
requires: {os: linux}
steps:
  - exec: |
      import mmap
      with open(b"caf\xe9.db", "w+b") as file:
          file.truncate(4096)
          database = mmap.mmap(file.fileno(), 0)
