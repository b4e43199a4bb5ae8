"""A runner that checks one file as fast as it can, from the first line of input. `hammer FILE SECONDS`."""

import json
import os
import sys
import time

import lspfleet

file, seconds = sys.argv[1], float(sys.argv[2])
with lspfleet.connect(keep_warm=True) as fleet:
    chat = fleet.conversation(f"bench-{os.getpid()}")
    chat.check(file)
    print(json.dumps("ready"), flush=True)
    sys.stdin.readline()

    answers = []
    deadline = time.perf_counter() + seconds
    while (began := time.perf_counter()) < deadline:
        messages = [each.message for each in chat.check(file).diagnostics]
        answers.append((time.perf_counter() - began, messages))
    print(json.dumps(answers), flush=True)
    sys.stdin.readline()  # leaving now would take time from the runners that are still at it
