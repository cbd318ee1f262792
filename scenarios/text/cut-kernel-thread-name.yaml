name: cut-kernel-thread-name
description: The kernel has cut a thread's name in the middle of a character.
requires: {os: linux}
steps:
  - exec: |
      # The kernel keeps 15 bytes, and so half of the last letter.
      with open("/proc/self/comm", "wb") as file:
          file.write("обработчик".encode())
