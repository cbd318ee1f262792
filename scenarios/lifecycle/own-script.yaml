name: own-script
description: A program runs unchanged, and is attached to as it starts, while it runs, and as it exits.
script: counter.py
