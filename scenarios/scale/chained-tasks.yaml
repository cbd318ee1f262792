name: chained-tasks
description: 2,000 asyncio tasks each wait for the one before.
refs: [https://github.com/python/cpython/issues/151535]
attaches: 1
steps:
  - tasks: {count: 2000, chained: true}
