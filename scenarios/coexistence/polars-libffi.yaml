name: polars-libffi
description: >-
  `import polars` on a build with libffi inside libpython. It imports `_ctypes`, whose first closure maps a page of
  libpython again, below the real image.
tags: [polars, duplicate]
refs: [https://github.com/python/cpython/issues/144563]
requires: {python: ">=3.14", packages: [polars]}
build: libffi
steps:
  - fill_holes
  - attach
  - import: polars
  - exec: |
      mine = [start for start, _, path in rig.maps() if path == rig.runtime_file()]
      rig.require(any(mine[0] < start < mine[1] for start, _, _ in rig.maps()), "no page of libpython lies below it")
