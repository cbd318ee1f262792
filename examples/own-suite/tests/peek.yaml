# A tool with a flaw to find: it shows only the first 20 lines of a dump.
name: peek
command: [sh, -c, '"$0" dump {pid} | head -n 20', "{latchrig}"]
output:
  format: text
  thread: '^Thread (?P<tid>\d+)'
  frame: '^    (?P<function>.*?) \((?P<file>.*):(?P<line>\d+)\)$'
