name: huge-function
description: A function has 20,000 lines, so its table of lines is far larger than a page.
steps:
  - exec: |
      body = "".join(f"    total += {number} % 7\n" for number in range(20_000))
      exec(compile(f"def huge(total):\n{body}    rig.park()", "/generated/huge.py", "exec"))
      huge(0)
