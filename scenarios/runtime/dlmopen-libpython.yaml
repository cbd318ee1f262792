name: dlmopen-libpython
description: The very file of libpython is loaded again in another namespace of the loader, so one path has two images.
tags: [duplicate]
requires: {os: linux}
build: shared
steps:
  - import: ctypes
  - attach
  - dlmopen: libpython
