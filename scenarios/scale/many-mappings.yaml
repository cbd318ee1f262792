name: many-mappings
description: The process has 30,000 mappings.
attaches: 1
steps:
  - exec: |
      import mmap
      pages = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(30_000)]
