name: no-workers
description: multiprocessing is imported, and no worker is started. It is the control for the others of its tag.
tags: [fork, control]
steps:
  - import: multiprocessing
