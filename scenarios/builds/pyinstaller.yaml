name: pyinstaller
description: An application made by PyInstaller, which unpacks libpython into a temporary folder and runs in a child.
build: pyinstaller
steps:
  - threads: {count: 2, depth: 3}
