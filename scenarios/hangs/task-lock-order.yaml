name: task-lock-order
description: The tasks take the locks in one order. It is the control for task-lock-cycle.
tags: [hangs, control]
requires: {os: linux, without: [fully-static]}
steps:
  - exec: |
      import asyncio

      async def take(first, second):
          async with first:
              await asyncio.sleep(0)
              async with second:
                  pass

      async def beat():
          while True:
              await asyncio.sleep(0.05)

      async def main(step):
          locks = [asyncio.Lock(), asyncio.Lock()]
          heartbeat = asyncio.create_task(beat())
          await asyncio.gather(take(*locks), take(*locks[::step]))
          heartbeat.cancel()
  - exec: |
      asyncio.run(main(step=1))
