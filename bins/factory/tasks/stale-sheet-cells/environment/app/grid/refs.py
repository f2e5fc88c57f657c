def inside(name, first, last):
    """Whether a cell such as B12 lies in the rectangle from `first` to `last`."""
    return first[0] <= name[0] <= last[0] and int(first[1:]) <= int(name[1:]) <= int(last[1:])
