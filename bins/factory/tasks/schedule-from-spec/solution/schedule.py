import re
from calendar import monthrange
from datetime import datetime, timedelta

MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
WEEKDAYS = "mon tue wed thu fri sat sun".split()
END = datetime(2100, 1, 1)


def value(text, low, high, names=()):
    if text in names:
        return names.index(text) + 1
    if not re.fullmatch("[0-9]+", text) or not low <= int(text) <= high:
        raise ValueError(f"bad value: {text!r}")
    return int(text)


def values(item, low, high, names=()):
    span, slash, step = item.partition("/")
    first, last = low, high
    if span != "*":
        start, dash, end = span.partition("-")
        first = value(start, low, high, names)
        last = value(end, low, high, names) if dash else high if slash else first
    size = high - low + 1
    run = [low + (first - low + n) % size for n in range((last - first) % size + 1)]
    return run[:: value(step, 1, float("inf")) if slash else 1]


def day_rule(item):
    """A rule takes a date and the length of its month."""
    if item == "l" or item.startswith("l-"):
        back = 0 if item == "l" else value(item[2:], 1, 30)
        return lambda date, last: date.day == last - back
    if item.endswith("w"):
        target = None if item == "lw" else value(item[:-1], 1, 31)

        def nearest(date, last):
            day = target or last
            weekday = (date.weekday() + day - date.day) % 7
            shift = {5: -1 if day > 1 else 2, 6: 1 if day < last else -2}.get(weekday, 0)
            return day <= last and date.day == day + shift

        return nearest
    days = values(item, 1, 31)
    return lambda date, last: date.day in days


def weekday_rule(item):
    name, mark, nth = item.partition("#")
    days = [value(name, 1, 7, WEEKDAYS)] if mark else values(item, 1, 7, WEEKDAYS)
    if nth == "l":
        return lambda date, last: date.isoweekday() in days and date.day + 7 > last
    weeks = [value(nth, 1, 5)] if mark else range(1, 6)
    return lambda date, last: date.isoweekday() in days and (date.day + 6) // 7 in weeks


def next_run(text, after):
    text, after = text.strip().lower(), after.replace(second=0, microsecond=0)
    if every := re.fullmatch(r"@every\s+(.*)m", text):
        time = after + timedelta(minutes=value(every[1], 1, float("inf")))
        return time if time < END else None
    minute, hour, day, month, weekday = (field.split(",") for field in text.split())
    minutes = sorted({n for item in minute for n in values(item, 0, 59)})
    hours = sorted({n for item in hour for n in values(item, 0, 23)})
    months = {n for item in month for n in values(item, 1, 12, MONTHS)}
    rules = [day_rule(item) for item in day if day != ["*"]]
    rules += [weekday_rule(item) for item in weekday if weekday != ["*"]]
    date = after.replace(hour=0, minute=0)
    while date < END:
        if date.month in months:
            last = monthrange(date.year, date.month)[1]
            if not rules or any(rule(date, last) for rule in rules):
                for time in (date.replace(hour=h, minute=m) for h in hours for m in minutes):
                    if time > after:
                        return time
        date += timedelta(days=1)
    return None
