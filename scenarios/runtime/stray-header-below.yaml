name: stray-header-below
description: The interpreter's first page, with its ELF header, is mapped again below the real image.
tags: [duplicate]
steps:
  - import: ctypes
  - attach
  - map_page: {of: runtime, at: below, offset: 0}
