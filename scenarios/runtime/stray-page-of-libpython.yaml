name: stray-page-of-libpython
description: One page of libpython is mapped again, below the launcher that is also named like Python.
tags: [duplicate]
build: shared
steps:
  - import: ctypes
  - attach
  - map_page: {of: runtime, at: below}
