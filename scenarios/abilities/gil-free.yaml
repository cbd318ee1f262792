name: gil-free
description: Every thread sleeps. The interpreter still remembers the GIL's last holder, which does not hold it now.
tags: [control]
requires: {without: [free-threaded]}
checks: [gil]
steps:
  - threads: 2
