name: brief-calls
description: Nearly all the time goes to calls that last well under a microsecond, so a stack changes while it is read.
tags: [profile]
racy: {wrong: 10%, error: 100%}
steps:
  - exec: |
      def subtotal(count, price):
          return count * price + count % 3 * 0.5 - price / 7

      def discount(amount):
          return amount * 0.9 if amount > 100 else amount - amount % 5

      def tax(amount):
          return amount * 0.2 + discount(amount) * 0.01

      def price_line(count):
          return tax(discount(subtotal(count, 12.5)))

      def price_order():
          total = 0
          for count in range(20):
              total += price_line(count)
  - busy: price_order
  - measure_profile
  - keep_attached: {rate: 1000, samples: 1000}
