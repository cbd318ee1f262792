name: torch-dataloader-handled
description: Under debugpy, a torch DataLoader with three workers runs an epoch. In a second, each worker is attached to.
tags: [heavy, torch, dap, control]
refs: [https://github.com/emacs-lsp/dap-mode/issues/438]
requires: {packages: [torch, numpy]}
debugger: {children: attach}
timeout: 2m
steps:
  - import: torch
  - exec: |
      def loader(**options):
          return torch.utils.data.DataLoader(
              range(96), batch_size=8, num_workers=3, multiprocessing_context="fork", **options
          )

      rig.require(sum(int(batch.sum()) for batch in loader()) == sum(range(96)), "the epoch lost a batch")
  - exec: |
      batches = iter(loader(collate_fn=lambda _: rig.park()))
      rig.await_workers(3)
