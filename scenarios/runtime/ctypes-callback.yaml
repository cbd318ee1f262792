name: ctypes-callback
description: A ctypes callback makes libffi map a page of its own file again, and the stack passes through that page.
tags: [duplicate]
refs: [https://github.com/benfred/py-spy/issues/865]
steps:
  - exec: |
      import ctypes

      def callback():
          rig.park()

      ctypes.CFUNCTYPE(None)(callback)()
