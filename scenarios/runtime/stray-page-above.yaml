name: stray-page-above
description: One page of the interpreter is mapped again, above the real image. It is the control for the page below.
tags: [duplicate, control]
steps:
  - import: ctypes
  - attach
  - map_page: {of: runtime, at: above}
