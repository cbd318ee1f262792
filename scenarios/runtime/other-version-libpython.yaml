name: other-version-libpython
description: A libpython of another version is loaded, so the names of the files disagree about the version.
tags: [duplicate]
refs: [https://github.com/benfred/py-spy/issues/73]
steps:
  - import: ctypes
  - attach
  - dlopen: other-libpython
