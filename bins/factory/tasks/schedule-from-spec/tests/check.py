import time
from datetime import datetime

from runner.schedule import next_run

# Schedule | after | the runs that follow, one after another.
CASES = """
@every 90m | 2024-01-01T10:00:30 | 2024-01-01T11:30
  @EVERY 5M | 2099-12-31T23:50 | 2099-12-31T23:55 never
* * * * * | 2024-12-31T23:59:59.5 | 2025-01-01T00:00 2025-01-01T00:01
50/4,07\t09  * * * | 2024-01-01T09:54 | 2024-01-01T09:58 2024-01-02T09:07
0 21-4/3 * * * | 2024-01-01T21:00 | 2024-01-02T00:00 2024-01-02T03:00 2024-01-02T21:00
0 0 30-3/2 * * | 2023-02-01 | 2023-02-03 2023-03-01 2023-03-03 2023-03-30
0 0 1 NOV-feb/2 * | 2024-01-01 | 2024-11-01 2025-01-01
0 0 1 */5 * | 2024-01-01 | 2024-06-01 2024-11-01 2025-01-01
0 0 * * sat-2/2 | 2024-01-01 | 2024-01-06 2024-01-08 2024-01-13
0 0 * * wed/4 | 2024-01-01 | 2024-01-03 2024-01-07 2024-01-10
0 0 5-5 jul * | 2024-01-01 | 2024-07-05 2025-07-05
0 0 l,L-30 * * | 2024-01-31 | 2024-02-29 2024-03-01 2024-03-31 2024-04-30
0 0 1W * * | 2024-05-02 | 2024-06-03 2024-07-01 2024-08-01 2024-09-02
0 0 31w * * | 2024-02-01 | 2024-03-29 2024-05-31 2024-07-31 2024-08-30 2024-10-31 2024-12-31
0 0 31W 4 * | 2024-01-01 | never
0 0 LW * * | 2024-06-01 | 2024-06-28 2024-07-31 2024-08-30
0 0 * * thu#5,7#l | 2024-02-01 | 2024-02-25 2024-02-29 2024-03-31
0 0 13 * fri | 2024-02-08 | 2024-02-09 2024-02-13 2024-02-16
0 0 */1 * mon | 2024-01-01 | 2024-01-02
0 0 13 * *,1 | 2024-01-01 | 2024-01-02
0 0 * feb mon#5 | 2024-01-01 | 2044-02-29 2072-02-29 never
0 0 29 2 * | 2095-01-01 | 2096-02-29 never
* * 30 2 * | 1990-01-01 | never
"""
BAD = """|* * * *|* * * * * *|60 * * * *|* 24 * * *|* * 0 * *|* * * 13 *|* * * * 0|* * * * 8
*/0 * * * *|1,,2 * * * *|*,61 * * * *|+1 * * * *|1_0 * * * *|\u0663 * * * *|1-2-3 * * * *
*-5 * * * *|1/2/3 * * * *|5/ * * * *|L * * * *|* * L-0 * *|* * L-31 * *|* * L/2 * *|* * 1-L * *
* * 32W * *|* * W * *|* * 1-5W * *|* * * * 1#0|* * * * 1#6|* * * * 1-2#1|* * 1#1 * *|* * * * L
* * * mon *|* * * january *|* * * */feb *|* * * * 1#mon|* * 30 2 9
@every 0m|@every \u0663m|@daily"""

for case in CASES.strip().splitlines():
    text, start, runs = case.split("|")
    after = datetime.fromisoformat(start.strip().replace(".5", ".500"))
    for run in runs.split():
        want = None if run == "never" else datetime.fromisoformat(run)
        began = time.process_time()
        got = next_run(text, after)
        assert got == want, f"{text!r} after {after}: {got}, not {want}"
        assert time.process_time() - began < 3, f"{text!r} is too slow"
        after = got
for text in BAD.replace("\n", "|").split("|"):
    try:
        next_run(text, datetime(2024, 1, 1))
    except ValueError:
        continue
    raise AssertionError(f"{text!r} was accepted")
