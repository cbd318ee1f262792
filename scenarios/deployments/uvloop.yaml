name: uvloop
description: A coroutine runs under uvloop, whose event loop is compiled and has no Python frames.
requires: {packages: [uvloop]}
steps:
  - exec: |
      import asyncio, uvloop

      async def handle():
          await asyncio.sleep(0)
          rig.park()

      async def serve():
          await asyncio.gather(asyncio.sleep(600), handle())

      uvloop.run(serve())
