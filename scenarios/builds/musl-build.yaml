name: musl-build
description: The interpreter runs on musl, as in Alpine's images, whose threads and loader differ from glibc's.
requires: {traits: [musl]}
steps:
  - threads: 1
