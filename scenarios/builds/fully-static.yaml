name: fully-static
description: The executable is linked with `-static` and stripped, so it has no symbol of any kind.
tags: [static]
refs: [https://github.com/benfred/py-spy/issues/716]
build: fully-static
steps:
  - threads: {count: 2, depth: 3}
