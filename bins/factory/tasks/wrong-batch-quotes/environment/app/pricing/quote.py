from .terms import terms_for
from .util import percent

RUSH_FEE = 900


def quote(customer, net, zone, rush=False):
    """The total to pay, in cents."""
    terms = terms_for(customer)
    net -= percent(net, terms["discount_percent"])
    extras = terms["fees"]
    if rush:
        extras += [RUSH_FEE]
    shipping = terms["shipping"]
    carriage = 0 if net >= shipping["free_from"] else shipping["cents"][zone]
    return net + percent(net, terms["tax"]["percent"][zone]) + carriage + sum(extras)
