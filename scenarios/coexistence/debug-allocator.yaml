name: debug-allocator
description: Every object lies between guard bytes, and freed memory is overwritten.
env: {PYTHONMALLOC: debug}
python_args: [-X, tracemalloc]
steps:
  - threads: {count: 2, depth: 3}
