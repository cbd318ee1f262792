name: libpython-mapped-whole
description: All of libpython is mapped as data below the real image, as a symbolizer or a checksum would map it.
tags: [duplicate]
build: shared
steps:
  - import: ctypes
  - attach
  - map_file: {of: runtime, at: below}
