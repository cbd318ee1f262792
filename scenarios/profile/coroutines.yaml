name: coroutines
description: An asyncio loop switches between tasks that do unequal work, so the loop and its coroutines share the time.
tags: [profile]
racy: {wrong: 10%, error: 100%}
steps:
  - exec: |
      import asyncio, gc
      loop = asyncio.new_event_loop()
      # A collection would call finalizers that the rehearsal did not.
      gc.disable()

      async def checksum(length):
          total = 0
          for number in range(length):
              total = (total * 31 + number) % 65521
          return total

      async def small_request():
          for _ in range(4):
              await checksum(40)
              await asyncio.sleep(0)

      async def large_request():
          for _ in range(4):
              await checksum(160)
              await asyncio.sleep(0)

      async def both_requests():
          await asyncio.gather(small_request(), large_request())

      def serve():
          loop.run_until_complete(both_requests())
  - busy: serve
  - measure_profile
  - keep_attached: {rate: 1000, samples: 1000}
