name: code-address-reused
description: A function is freed and another takes its address, so a sampler's cache holds the wrong name.
steps:
  - exec: |
      def template():
          rig.attach()

      def make(name):
          keys = [key for key in ("co_name", "co_qualname") if hasattr(template.__code__, key)]
          return template.__code__.replace(**dict.fromkeys(keys, name))
  - keep_attached
  - exec: |
      # Its neighbours stay, so that the allocator cannot give its page to objects of another size.
      codes = [make("first") for _ in range(200)]
      address = id(codes[100])
      type(template)(codes.pop(100), globals())()
      __import__("gc").collect()
      later = [code for code in list(map(make, ["later"] * 5000)) if id(code) == address]
      rig.require(later, "the address was not used again")
      type(template)(later[0], globals())()
