name: decoy-text-file
description: A text file that is only named like Python is mapped below the image.
tags: [duplicate]
steps:
  - import: ctypes
  - attach
  - map_file: {of: python_notes.txt, at: below, text: "These are notes, and no interpreter.\n"}
