"""How an amount of money is written, in a plan's sentences and on its page."""


def money(amount: float) -> str:
    return f"{amount:,.2f}".removesuffix(".00") if amount >= 1 or not amount else f"{amount:.3g}"
