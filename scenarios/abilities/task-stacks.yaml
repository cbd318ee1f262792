name: task-stacks
description: Tasks wait inside nested coroutines. Two await one task, and another gathers two more.
checks: [task-stacks]
steps:
  - exec: |
      import asyncio

      loop = asyncio.new_event_loop()

      async def read():
          await loop.create_future()

      async def fetch():
          await read()

      async def follow(task):
          await task

      async def collect(*tasks):
          await asyncio.gather(*tasks)

      source = loop.create_task(fetch(), name="source")
      followers = [loop.create_task(follow(source), name=f"follower-{number}") for number in range(2)]
      parts = [loop.create_task(read(), name=f"part-{number}") for number in range(2)]
      collector = loop.create_task(collect(*parts), name="collector")
      loop.run_until_complete(asyncio.sleep(0))
      rig.describe_tasks(loop)
