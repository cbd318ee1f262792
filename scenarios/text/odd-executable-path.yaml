name: odd-executable-path
description: The executable's path has spaces, brackets and accents, and ends in " (deleted)" though it is not.
steps:
  - relaunch: odd-path
