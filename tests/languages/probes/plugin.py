"""Makes every mistake at a link. probes/plugin.js makes the same ones."""

from types import SimpleNamespace

from componentize_py_types import Err
from wit_world.imports import prices, types

from cotillion import fallible

calls = 0


class Hook:
    def discount(self, order):
        if order.id == 1:
            raise ValueError("no luck")
        return order.id

    @fallible
    def quote_for(self, order, coupon, hook):
        raise Err(types.Refusal_UnknownItem(coupon) if coupon else types.Refusal_Limit(-1))

    def split(self, data, weights):
        return [it / 2 for it in weights], data.decode()

    def find(self, pairs, at_most):
        return types.Line(pairs[0][0], None, at_most, pairs[0][1])

    def notify(self):
        global calls
        calls += 1

    def check(self, perks):
        raise RuntimeError("never")


class WitWorld:
    def version(self, verbose):
        line, closed, errors = types.Line("tea", None, 1, 2), types.Refusal_Closed(), []
        misspelt = SimpleNamespace(sku="tea", type=None, cuont=1, price=2)
        for arguments in ((line, -1, closed), (misspelt, 1, closed), (line, 1, 1)):
            try:
                prices.reserve(*arguments)
            except (TypeError, ValueError) as error:
                errors.append(str(error))
        return " / ".join(errors) if verbose else f"{calls} calls"


class Counter:
    """A resource of its own."""

    def __init__(self, start):
        self.value = start

    def add(self, amount):
        self.value += amount
        return self.value


class Counters:
    pass
