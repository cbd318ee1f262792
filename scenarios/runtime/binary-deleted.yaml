name: binary-deleted
description: The file that holds the runtime is deleted while it runs, as by an upgrade.
steps:
  - relaunch: copy
  - attach
  - damage: {of: runtime, by: delete}
