name: task-churn
description: An event loop creates and finishes tasks without pause, while others wait.
refs: [https://github.com/python/cpython/issues/144881]
racy: {wrong: 2%, error: 5%}
attaches: 30
steps:
  - tasks: 20
  - exec: |
      import asyncio, gc
      loop = asyncio.new_event_loop()
      # A collection would call finalizers that the rehearsal did not.
      gc.disable()

      async def brief():
          await asyncio.sleep(0)

      def churn():
          loop.run_until_complete(brief())
  - busy: churn
