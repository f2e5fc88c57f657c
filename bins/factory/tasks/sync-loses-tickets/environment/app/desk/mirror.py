class Mirror:
    def __init__(self, feed, page_size=100):
        self.feed = feed
        self.page_size = page_size
        self.cursor = None
        self.titles = {}

    def sync(self):
        while True:
            page = self.feed.page(self.cursor, self.page_size)
            self.titles.update((item["id"], item["title"]) for item in page["items"])
            self.cursor = page["cursor"]
            if not page["items"] or not page["more"]:
                return
