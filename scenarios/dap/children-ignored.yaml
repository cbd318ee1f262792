name: dap-$method-ignored
description: Under debugpy, a worker starts by `$method`, and waits for ever for a client that ignores `debugpyAttach`.
tags: [dap]
refs: [https://github.com/emacs-lsp/dap-mode/issues/438]
matrix: {method: [fork, spawn, forkserver]}
debugger: {children: ignore}
timeout: 2s
steps:
  - fork: {method: $method, workers: 1}
expect: {outcome: target-hang, message: waiting for a debugger}
