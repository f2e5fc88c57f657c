import re
from datetime import timedelta


def next_run(text, after):
    every = re.fullmatch(r"@every (\d+)m", text)
    if not every:
        raise ValueError(f"bad schedule: {text!r}")
    return after.replace(second=0, microsecond=0) + timedelta(minutes=int(every[1]))
