name: good-pointer
description: C code reads through a good pointer. It is the control for bad-pointer.
tags: [crash, control]
requires: {os: linux, without: [fully-static]}
steps:
  - exec: |
      import ctypes

      def read_record(address):
          return ctypes.string_at(address, 1)

      record = ctypes.create_string_buffer(1)
      read_record(ctypes.addressof(record))
