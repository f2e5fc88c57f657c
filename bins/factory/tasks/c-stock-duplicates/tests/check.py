import itertools
import random
import subprocess

subprocess.run(["make", "-s", "-B"], check=True)
rand = random.Random(4).random


def check(name, journal):
    stock, want = {}, []
    for verb, sku, count in journal:
        sku = sku.upper()
        left = stock.get(sku, 0) + (count if verb == "in" else -count)
        if left < 0:
            want.append(f"short {sku}")
        else:
            stock[sku] = left
    want += [f"{sku} {count}" for sku, count in sorted(stock.items()) if count]
    text = "".join(f"{verb} {sku} {count}\n" for verb, sku, count in journal)
    got = subprocess.check_output(["./stock"], input=text, text=True, timeout=15).splitlines()
    for found, wanted in itertools.zip_longest(got, want):
        assert found == wanted, f"{name}: printed {found!r} where {wanted!r} belongs"


def day(skus, lines):
    for _ in range(lines):
        number = int(rand() * skus)
        sku = ("BOLT-", "B_", "NUT")[number % 3] + str(number)
        yield "in" if rand() < 0.45 else "out", sku.lower() if rand() < 0.3 else sku, 1


check("an empty journal", [])
check("a few SKUs", list(day(22, 2000)))
check("hundreds of SKUs", list(day(400, 8000)))
check("a growing stock", [("in", f"P{n}", 2) for n in range(20000)])
check("a fast turnover", [(verb, f"T{n}", 3) for n in range(9000) for verb in ("in", "out")])
