"""`python -m tests.conformance`: how ONNX's node cases fare in the interpreter."""

import tempfile
from collections import Counter

import plait
from tests.conformance.cases import BODY, BORROWED, OWN, node_cases, outcome, through_interpreter

counts = Counter()
with tempfile.TemporaryDirectory() as folder:
    plait.set_cache_dir(folder)
    for case in node_cases():
        try:
            kind, reason = outcome(case, through_interpreter)
        except AssertionError as error:
            kind, reason = "WRONG", " ".join(str(error).split())[:200]
        counts[kind] += 1
        if reason:
            print(f"{case.name}: {kind}: {reason}")
print(f"\n{counts[OWN] + counts[BODY] + counts[BORROWED]} of {counts.total()} pass")
for kind, count in counts.most_common():
    print(f"{count:6} {kind}")
raise SystemExit(bool(counts["WRONG"]))
