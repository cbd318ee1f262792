name: bad-pointer
description: C code reads through a bad pointer.
tags: [crash]
requires: {os: linux, without: [fully-static]}
steps:
  - exec: |
      import ctypes

      def read_record(address):
          return ctypes.string_at(address, 1)

      record = ctypes.create_string_buffer(1)
      read_record(8)
expect: {outcome: target-crash, message: killed by SIGSEGV}
