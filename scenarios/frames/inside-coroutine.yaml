name: inside-coroutine
description: The thread waits in a coroutine that an event loop drives.
steps:
  - exec: |
      import asyncio

      async def inner():
          rig.park()

      async def outer():
          await inner()

      asyncio.run(outer())
