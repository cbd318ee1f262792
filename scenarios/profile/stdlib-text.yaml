name: stdlib-text
description: Code of the standard library wraps, compares and splits text.
tags: [profile]
racy: {wrong: 10%, error: 100%}
steps:
  - exec: |
      import difflib, shlex, textwrap

      OLD = "A sampler looks at a running program now and then, and counts the stacks that it finds there."
      NEW = "A profiler looks at the program many times a second, and counts each stack that it finds."

      def edit():
          textwrap.fill(OLD, width=30)
          difflib.SequenceMatcher(None, OLD.split(), NEW.split()).get_opcodes()
          shlex.split("record --rate 1000 --output 'my profile.txt'")
  - busy: edit
  - measure_profile
  - keep_attached: {rate: 1000, samples: 1000}
