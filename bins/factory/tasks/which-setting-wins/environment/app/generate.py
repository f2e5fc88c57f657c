import random
import sys
from pathlib import Path

rand = random.Random(8).random
KEYS = "pool.size pool.idle cache.size queue.depth http.workers retry.limit".split()
files = {}
for area in ("base", "db", "eu", "us", "tuning"):
    for n in range(8):
        lines = [
            f"{KEYS[int(rand() * 6)]} {'?=' if rand() < 0.3 else '='} {16 << int(rand() * 3)}"
            for _ in range(9)
        ]
        if n < 7:
            lines.insert(int(rand() * 9), f"include part{n + 1}.conf")
        files[f"conf/{area}/part{n}.conf"] = lines
files["conf/us/part2.conf"].insert(3, "pool.size := 32")
files["conf/db/part3.conf"].insert(0, "# pool.size := 32")
files["conf/db/part6.conf"].insert(2, "include ../tuning/part5.conf")
files["conf/tuning/part6.conf"].insert(4, "POOL_SIZE := 32")
files["conf/tuning/part1.conf"].insert(1, "pool.size := 32")
files["conf/eu/part4.conf"].insert(6, "pool.size := 64")
for region in ("eu", "us"):
    includes = [f"include {area}/part0.conf" for area in ("base", "db", "tuning", region)]
    files[f"conf/prod-{region}.conf"] = [*includes, "pool.size = 32"]

if "--answer" in sys.argv:
    print("conf/tuning/part6.conf:5")
    sys.exit()
for name, lines in files.items():
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("\n".join(lines) + "\n")
