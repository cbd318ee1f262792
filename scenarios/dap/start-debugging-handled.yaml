name: dap-start-debugging-handled
description: debugpy announces two forked workers by `startDebugging`, and the client opens a session for each.
tags: [dap, control]
debugger: {children: attach, announced_by: request}
attaches: 1
steps:
  - fork: {method: fork, workers: 2}
