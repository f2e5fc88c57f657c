from functools import cache

from .settings import SETTINGS, BookingError

RATES = {}


def add_room(room, rate):
    RATES[room] = rate
    price.cache_clear()


# A price that has been quoted stands, even if the tax changes, until the room list is next edited.
@cache
def price(room):
    if room not in RATES:
        raise BookingError("unknown room")
    return RATES[room] * (100 + SETTINGS["tax_percent"]) // 100
