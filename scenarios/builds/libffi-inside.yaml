name: libffi-inside
description: libffi is linked into libpython, as in uv's builds. It is the control for `polars-libffi`.
tags: [polars, control]
requires: {python: ">=3.14"}
build: libffi
steps:
  - fill_holes
