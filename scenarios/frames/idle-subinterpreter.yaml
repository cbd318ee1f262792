name: idle-subinterpreter
description: A subinterpreter exists and runs nothing. It comes first in the list of interpreters.
refs: [https://github.com/python/cpython/issues/138385]
requires: {python: ">=3.13"}
steps:
  - exec: |
      import _interpreters
      _interpreters.create()
