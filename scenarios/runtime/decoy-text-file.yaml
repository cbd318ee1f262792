name: decoy-text-file
description: A text file that is only named like Python is mapped below the image.
tags: [duplicate]
steps:
  - import: ctypes
  # In a target without asyncio, CPython's reader up to 3.14.4 happens to clear the error that the decoy leaves set.
  - import: asyncio
  - attach
  - map_file: {of: python_notes.txt, at: below, text: "These are notes, and no interpreter.\n"}
