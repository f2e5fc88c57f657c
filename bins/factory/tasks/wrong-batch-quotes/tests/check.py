import itertools
import subprocess
import sys
import tempfile

from pricing.quote import quote

CASES = [
    (("wholesale", 10000, "abroad"), 10500),
    (("school", 4000, "home"), 4950),
    (("school", 2000, "abroad", True), 5750),
    (("walk-in", 4000, "home", True), 6200),
    (("walk-in", 8000, "abroad"), 11300),
    (("corner-shop", 10010, "home"), 11911),
    (("wholesale", 60000, "home"), 72000),
]
for pair in itertools.product(CASES, repeat=2):
    for order, want in pair:
        got = quote(*order)
        assert got == want, f"after other quotes, quote{order} is {got}, not {want}"

with tempfile.NamedTemporaryFile("w") as file:
    file.write("order,customer,net,zone\n7,wholesale,100,abroad\n8,new,100,abroad\n")
    file.flush()
    out = subprocess.check_output([sys.executable, "-m", "pricing", file.name], text=True)
assert out == "7 600\n8 2610\n", f"the batch printed {out!r}"
