name: dap-start-debugging-ignored
description: The client answers `startDebugging` with success, and never connects. The worker waits for ever.
tags: [dap]
debugger: {children: ignore, announced_by: request}
timeout: 2s
steps:
  - fork: {method: fork, workers: 1}
expect: {outcome: target-hang, message: waiting for a debugger}
