name: deleted-without-capabilities
description: The runtime's file is deleted, and the subject lacks the capability that would open it through /proc.
unprivileged: true
build: shared
steps:
  - relaunch: copy
  - damage: {of: runtime, by: delete}
