name: libpython-deleted
description: A shared build's libpython is deleted, and its launcher, which holds no runtime, is still there.
refs: [https://github.com/python/cpython/issues/151029]
build: shared
steps:
  - relaunch: copy
  - attach
  - damage: {of: runtime, by: delete}
