"""A cent off for each order so far."""

from wit_world.exports.discount import Order


class Discount:
    """The export example:shop/discount."""

    orders = 0

    def amount(self, order: Order) -> int:
        Discount.orders += 1
        print(f"order {Discount.orders}: {order.item}")
        return Discount.orders
