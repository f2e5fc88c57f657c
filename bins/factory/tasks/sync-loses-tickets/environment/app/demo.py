from desk.feed import Feed
from desk.mirror import Mirror
from desk.store import Store

store = Store(clock=lambda: 1700000000)
for number in range(25):
    store.save(number, f"Imported ticket {number}")
mirror = Mirror(Feed(store), page_size=10)
mirror.sync()
print(f"mirrored {len(mirror.titles)} of 25")
