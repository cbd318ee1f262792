name: stdlib-parsing
description: Code of the standard library parses a mail, a page of HTML and a query string.
tags: [profile]
racy: {wrong: 10%, error: 100%}
steps:
  - exec: |
      import email.parser, html.parser, urllib.parse

      MAIL = "From: ada@example.org\nTo: bob@example.org\nSubject: Lunch\n\nAt noon?\n"
      PAGE = '<ul class="menu"><li>Tea &amp; cake</li><li><a href="/soup">Soup</a></li></ul>'

      def parse():
          email.parser.HeaderParser().parsestr(MAIL)
          html.parser.HTMLParser().feed(PAGE)
          urllib.parse.parse_qs("name=Ada+L&tags=a%2Cb&page=2")
  - busy: parse
  - measure_profile
  - keep_attached: {rate: 1000, samples: 1000}
