name: stripped-non-pie
description: The executable has no symbol table and is loaded at a fixed address, as Debian's is.
tags: [static]
requires: {traits: [static, stripped, non-pie]}
steps:
  - threads: {count: 2, depth: 3}
