name: no-section-headers
description: The file that holds the runtime has no section headers, so neither sections nor a symbol table can be found.
requires: {os: linux}
steps:
  - relaunch: no-sections
