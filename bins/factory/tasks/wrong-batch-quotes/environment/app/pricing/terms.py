import json
from functools import cache
from pathlib import Path

from .util import overlay

DATA = Path(__file__).resolve().parent.parent / "data"


@cache
def load(name):
    return json.loads((DATA / f"{name}.json").read_text())


def terms_for(customer):
    """The standard terms, with the customer's contract (if any) on top."""
    return overlay(dict(load("defaults")), load("contracts").get(customer, {}))
