def percent(cents, rate):
    """Rounds half a cent up."""
    return (cents * rate + 50) // 100


def overlay(base, extra):
    """Tables are merged key by key, lists are joined, and anything else is replaced."""
    for key, value in extra.items():
        if isinstance(value, dict):
            base[key] = overlay(base.get(key, {}), value)
        elif isinstance(value, list):
            base[key] = base.get(key, []) + value
        else:
            base[key] = value
    return base
