name: non-ascii-names
description: Functions have names of one, two and four bytes a character, each of which CPython stores differently.
refs: [https://github.com/python/cpython/issues/149214]
steps:
  - exec: |
      def café(): 函数()
      def 函数(): 𠮷()
      def 𠮷(): rig.park()

      café()
