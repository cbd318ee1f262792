name: alternating-chains
description: A thread alternates between two tight chains of calls, so a torn read joins parts of both.
refs: [https://github.com/python/cpython/issues/151424]
racy: {wrong: 0.5%, error: 15%}
steps:
  - exec: |
      def a3(): pass
      def a2(): a3()
      def a1(): a2()
      def b3(): pass
      def b2(): b3()
      def b1(): b2()

      def alternate():
          a1()
          b1()
  - busy: alternate
  - measure_profile: {tolerance: 15, optional: true}
  - keep_attached: {rate: 2000, samples: 1000}
