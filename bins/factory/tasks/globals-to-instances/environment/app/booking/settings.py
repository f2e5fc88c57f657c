SETTINGS = {"prefix": "BK", "tax_percent": 20, "closed_days": []}


class BookingError(Exception):
    pass


def configure(**settings):
    if settings.keys() - SETTINGS.keys():
        raise BookingError("unknown setting")
    if "closed_days" in settings:
        settings["closed_days"] = list(settings["closed_days"])
    SETTINGS.update(settings)
