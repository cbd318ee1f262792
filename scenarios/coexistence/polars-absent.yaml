name: polars-absent
description: polars is on the path, and is not imported. It is the control for `polars-import`.
tags: [polars, control]
requires: {packages: [polars]}
steps:
  - exec: |
      import importlib.util, sys
      rig.require(importlib.util.find_spec("polars") and "_ctypes" not in sys.modules, "the control is not clean")
