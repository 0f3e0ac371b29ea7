from rounding import to_cents


def total(prices, discount):
    return to_cents(sum(prices) * discount)
