import random

from desk.feed import Feed
from desk.mirror import Mirror
from desk.store import Store


def scenario(seed, limit):
    rand = random.Random(seed).random
    now = 1700000000.25
    store = Store(lambda: now)
    mirror = Mirror(Feed(store), page_size=limit)
    titles, cursor = {}, None
    for turn in range(12):
        fresh = {}
        for step in range(int(rand() * 20)):
            now += rand() < 0.15
            id, title = int(rand() * 40), f"title {turn}.{step}"
            store.save(id, title, private=id % 2 == 1)
            if id % 2 == 0:
                titles[id] = title
                fresh[id] = {"id": id, "title": title, "updated_at": int(now)}
        where = f"seed {seed}, page size {limit}, sync {turn}"
        sent = []
        for _ in range(100):
            page = Feed(store).page(cursor, limit)
            assert len(page["items"]) <= limit, f"{where}: the page is too long"
            sent += page["items"]
            cursor = page["cursor"]
            assert isinstance(cursor, str) or not titles, f"{where}: the cursor is not a string"
            if not page["more"]:
                break
        else:
            raise AssertionError(f"{where}: the feed never ends")
        times = [item["updated_at"] for item in sent]
        assert times == sorted(times), f"{where}: not oldest first"
        want = [fresh[id] for id in sorted(fresh)]
        assert sorted(sent, key=lambda item: item["id"]) == want, f"{where}: {sent} != {want}"
        mirror.sync()
        assert mirror.titles == titles, f"{where}: the mirror differs from the store"


for seed in range(20):
    scenario(seed, (1, 2, 5, 100)[seed % 4])
