"""Plays random edits against a model that knows each value and every cell that it may read."""

import random

from grid.sheet import Sheet

NAMES = [column + row for column in "AB" for row in ("8", "9", "10", "11")]
ERROR = "#DIV/0!"
FORMS = ["={0}+{1}", "={0}/{1}", "=IF({0},{1},{2})", "=IFERROR({0},{1})", "=SUM({0}:{1})"]


def model(cells, name, reads):
    reads.add(name)
    if not isinstance(cells.get(name), tuple):
        return cells.get(name, 0)
    form, args = cells[name]
    if "IF" in form:
        first = model(cells, args[0], reads)
        if "IFERROR" in form:
            return model(cells, args[1], reads) if first == ERROR else first
        return ERROR if first == ERROR else model(cells, args[1 if first else 2], reads)
    names = args[:2]
    if "SUM" in form:
        top, bottom = int(args[0][1:]), int(args[1][1:])
        names = [n for n in NAMES if args[0][0] <= n[0] <= args[1][0]]
        names = [n for n in names if top <= int(n[1:]) <= bottom]
    values = [model(cells, other, reads) for other in names]
    if ERROR in values or ("/" in form and not values[1]):
        return ERROR
    return values[0] / values[1] if "/" in form else sum(values)


def scenario(seed):
    rand = random.Random(seed).random

    def pick(items):
        return items[int(rand() * len(items))]

    sheet, cells, reads, history = Sheet(), {}, {}, []
    for _ in range(60):
        name, roll = pick(NAMES), rand()
        earlier = NAMES[: NAMES.index(name)]
        if roll < 0.2:
            cells.pop(name, None)
            sheet.clear(name)
            history.append(f"clear {name}")
        else:
            content = cells[name] = pick([0, 0, 1, 2, 4])
            if roll > 0.45 and earlier:
                form, args = pick(FORMS), [pick(earlier) for _ in range(3)]
                if "SUM" in form:
                    args[0] = pick(["A8", args[1][0] + "8"])
                cells[name], content = (form, args), form.format(*args)
            sheet.set(name, content)
            history.append(f"set {name} {content}")
        stale = [n for n in cells if isinstance(cells[n], tuple) and name in reads.get(n, {n})]
        before = sheet.evaluations
        for other in sorted(NAMES, key=lambda _: rand()):
            reads[other] = set()
            got, want = sheet.get(other), model(cells, other, reads[other])
            same = got == want or (ERROR not in (got, want) and abs(got - want) < 1e-6)
            assert same, f"{other} is {got}, not {want}, after {history}"
        count = sheet.evaluations - before
        assert count <= len(stale), f"{count} evaluations where {stale} would do, after {history}"
    assert sheet.evaluations, "evaluations are no longer counted"


for seed in range(60):
    scenario(seed)
