name: dap-$method-handled
description: Under debugpy, a worker starts by `$method`, and the client opens a session for it.
tags: [dap, control]
refs: [https://github.com/emacs-lsp/dap-mode/issues/438]
matrix: {method: [fork, spawn, forkserver]}
debugger: {children: attach}
attaches: 1
steps:
  - fork: {method: $method, workers: 1}
