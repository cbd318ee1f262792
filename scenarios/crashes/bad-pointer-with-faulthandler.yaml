name: bad-pointer-with-faulthandler
description: faulthandler catches a fault, prints the stack, and raises the signal again.
tags: [crash]
requires: {os: linux, without: [fully-static]}
steps:
  - exec: |
      import faulthandler
      faulthandler.enable()
      import ctypes

      def read_record(address):
          return ctypes.string_at(address, 1)

      record = ctypes.create_string_buffer(1)
      read_record(8)
expect: {outcome: target-crash, message: killed by SIGSEGV}
