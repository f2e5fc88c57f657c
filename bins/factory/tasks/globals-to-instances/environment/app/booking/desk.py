import itertools

from .rooms import price
from .settings import SETTINGS, BookingError

LISTENERS = []


class Ledger:
    numbers = itertools.count(1)
    slots = {}


def on_event(listener):
    LISTENERS.append(listener)
    return listener


def emit(*event):
    for listener in reversed(LISTENERS):
        listener(*event)


def book(room, day):
    reference = f"{SETTINGS['prefix']}-{next(Ledger.numbers):04}"
    cents = price(room)
    if day in SETTINGS["closed_days"] or (room, day) in Ledger.slots.values():
        raise BookingError("not available")
    Ledger.slots[reference] = (room, day)
    emit("booked", reference, cents)
    return reference


def cancel(reference):
    if reference not in Ledger.slots:
        return False
    room, _ = Ledger.slots.pop(reference)
    emit("cancelled", reference, price(room))
    return True


def close_day(day):
    SETTINGS["closed_days"].append(day)
    for reference, (_, booked) in list(Ledger.slots.items()):
        if booked == day:
            cancel(reference)
