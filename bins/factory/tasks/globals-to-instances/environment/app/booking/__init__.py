from .desk import book, cancel, close_day, on_event
from .rooms import add_room, price
from .settings import BookingError as BookingError
from .settings import configure

__all__ = ["add_room", "book", "cancel", "close_day", "configure", "on_event", "price"]
