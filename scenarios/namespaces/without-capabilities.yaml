name: without-capabilities
description: Neither side has root's capabilities, so /proc/PID/map_files is closed to the subject.
tags: [control]
unprivileged: true
steps:
  - threads: 2
