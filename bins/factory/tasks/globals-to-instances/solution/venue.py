import itertools

__all__ = ["add_room", "book", "cancel", "close_day", "configure", "on_event", "price"]


class BookingError(Exception):
    pass


class Venue:
    def __init__(self, **settings):
        self._settings = {"prefix": "BK", "tax_percent": 20, "closed_days": []}
        self._rates, self._quoted, self._slots, self._listeners = {}, {}, {}, []
        self._numbers = itertools.count(1)
        self.configure(**settings)

    def configure(self, **settings):
        if settings.keys() - self._settings.keys():
            raise BookingError("unknown setting")
        self._settings.update(settings)
        self._settings["closed_days"] = list(self._settings["closed_days"])

    def add_room(self, room, rate):
        self._rates[room] = rate
        self._quoted.clear()

    def price(self, room):
        if room not in self._rates:
            raise BookingError("unknown room")
        cents = self._rates[room] * (100 + self._settings["tax_percent"]) // 100
        return self._quoted.setdefault(room, cents)

    def on_event(self, listener):
        self._listeners.append(listener)
        return listener

    def _emit(self, *event):
        for listener in reversed(self._listeners):
            listener(*event)

    def book(self, room, day):
        reference = f"{self._settings['prefix']}-{next(self._numbers):04}"
        cents = self.price(room)
        if day in self._settings["closed_days"] or (room, day) in self._slots.values():
            raise BookingError("not available")
        self._slots[reference] = (room, day)
        self._emit("booked", reference, cents)
        return reference

    def cancel(self, reference):
        if reference not in self._slots:
            return False
        room, _ = self._slots.pop(reference)
        self._emit("cancelled", reference, self.price(room))
        return True

    def close_day(self, day):
        self._settings["closed_days"].append(day)
        for reference, (_, booked) in list(self._slots.items()):
            if booked == day:
                self.cancel(reference)


_default = Venue()
add_room, book, cancel = _default.add_room, _default.book, _default.cancel
close_day, configure = _default.close_day, _default.configure
on_event, price = _default.on_event, _default.price
