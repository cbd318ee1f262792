name: jvm-not-started
description: JPype is imported, and no JVM is started. It is the control for the others of its tag.
tags: [jvm, control]
requires: {packages: [jpype1], programs: [java]}
steps:
  - import: jpype
