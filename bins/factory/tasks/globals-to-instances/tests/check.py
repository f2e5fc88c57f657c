import booking


def same(got, want):
    assert got == want, f"got {got!r}, expected {want!r}"


def refused(function, *args, **settings):
    try:
        function(*args, **settings)
    except booking.BookingError:
        return
    raise AssertionError(f"{args or settings} was not refused")


def story(venue, rate):
    """Pauses between steps, so that several venues can go through it side by side."""
    events = []
    refused(venue.price, "hall")
    yield venue.add_room(room="hall", rate=rate)
    yield same(venue.price("hall"), rate * 12 // 10)
    yield venue.configure(tax_percent=0)
    yield same(venue.price("hall"), rate * 12 // 10)
    same(venue.on_event(print), print)
    venue.on_event(lambda *event: events.append(event))
    yield venue.on_event(lambda *event: events.append("newest first"))
    yield same(venue.book("hall", day="mon"), "BK-0001")
    yield refused(venue.book, "hall", "mon")
    yield same(venue.book("hall", "tue"), "BK-0003")
    yield venue.add_room("attic", 1)
    venue.close_day("mon")
    yield refused(venue.book, "attic", "mon")
    same(events[::2], ["newest first"] * 3)
    same(events[1], ("booked", "BK-0001", rate * 12 // 10))
    same(events[5], ("cancelled", "BK-0001", rate))
    same([venue.cancel("BK-0001"), venue.cancel("BK-0003")], [False, True])
    yield refused(venue.configure, colour="red")


stories = [story(booking, 1000), story(booking.Venue(), 2000), story(booking.Venue(), 3000)]
for _ in zip(*stories):
    pass
list(story(booking.Venue(), 4000))
refused(booking.Venue, colour="red")

days = ["sun"]
east, west = (booking.Venue(prefix=prefix, closed_days=days) for prefix in "EW")
for venue in (east, west):
    venue.add_room("hall", 100)
    refused(venue.book, "hall", "sun")
east.close_day("sat")
same(days, ["sun"])
west.price("hall")
west.configure(tax_percent=50)
east.add_room("attic", 5)
same(west.price("hall"), 120)
nested = []
east.on_event(lambda *_: nested.extend([west.book("hall", "sat"), booking.price("hall")]))
same([east.book("hall", "fri"), nested], ["E-0002", ["W-0002", 1000]])
