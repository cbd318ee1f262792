name: other-version-libpython
description: A libpython of another version is loaded, so the names of the files disagree about the version.
tags: [duplicate]
steps:
  - import: ctypes
  - attach
  - dlopen: other-libpython
