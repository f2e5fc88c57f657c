def send(path, timeout, attempts):
    """Returns (status, text). `timeout` is in seconds; `attempts` includes the first try."""
    raise ConnectionError("the internal network cannot be reached from a development machine")
