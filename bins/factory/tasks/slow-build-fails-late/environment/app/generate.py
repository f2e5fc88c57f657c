from pathlib import Path

TABLES = {
    "common/angle": "deg 1\nturn 360\n",
    "common/data": "B 1\nKiB 1024\n",
    "common/time": "s 1\nmin 60\nh 3600\n",
    "imperial/length": "ft 0.3048\nmi 1609.344\nyd 0.9144",
    "imperial/mass": "lb 453.59237\noz 28.349523125",
    "metric/area": "m2 1\nha 10000\n",
    "metric/energy": "J 1\nkWh 3600000\n",
    "metric/force": "N 1\nkN 1000\n",
    "metric/length": "m 1\nkm 1000\n",
    "metric/mass": "g 1\nkg 1000\n",
    "metric/power": "W 1\nkW 1000\n",
    "metric/pressure": "Pa 1\nbar 100000\n",
    "metric/volume": "l 1\nhl 100\n",
}
for name, text in TABLES.items():
    path = Path(f"data/{name}.txt")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("# unit factor\n" + text)
