name: torch-dataloader-ignored
description: Under debugpy, a torch DataLoader waits for ever for three workers that the client ignores.
tags: [heavy, torch, dap]
refs: [https://github.com/emacs-lsp/dap-mode/issues/438]
requires: {packages: [torch, numpy]}
debugger: {children: ignore}
timeout: 20s
steps:
  - import: torch
  - exec: list(torch.utils.data.DataLoader(range(96), batch_size=8, num_workers=3, multiprocessing_context="fork"))
expect: {outcome: target-hang, message: waiting for a debugger}
