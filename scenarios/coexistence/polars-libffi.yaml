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
      runtime, maps = rig.runtime_file(), rig.maps()
      first = next(index for index, (_, _, path) in enumerate(maps) if path == runtime)
      rig.require(maps[first + 1][2] != runtime, "no page of libpython lies apart, below its image")
