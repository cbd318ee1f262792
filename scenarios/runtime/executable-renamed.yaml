name: executable-renamed
description: The executable is given a name without `python` in it, while it runs.
steps:
  - relaunch: copy
  - attach
  - damage: {of: executable, by: rename}
