name: asyncio-tasks
description: An event loop has tasks that wait. It is the control for subjects that list tasks.
tags: [control]
steps:
  - tasks: 3
