name: binary-deleted
description: The file that holds the runtime is deleted while it runs, as by an upgrade.
refs: [https://github.com/benfred/py-spy/issues/109]
steps:
  - relaunch: copy
  - attach
  - damage: {of: runtime, by: delete}
