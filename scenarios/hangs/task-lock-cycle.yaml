name: task-lock-cycle
description: Two asyncio tasks take two locks in opposite orders, beside a heartbeat.
tags: [hangs]
requires: {os: linux, without: [fully-static]}
timeout: 1s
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
      asyncio.run(main(step=-1))
expect: {outcome: target-hang, message: deadlocked}
