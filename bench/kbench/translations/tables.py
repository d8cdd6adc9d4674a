"""The lines of Markdown tables."""


def header(*names: str) -> str:
    return f"{row(*names)}\n{'|---' * len(names)}|"


def row(*cells: object) -> str:
    """A cell that is None was not measured."""
    texts = ("-" if one is None else f"{one:.1f}" if isinstance(one, float) else str(one) for one in cells)
    return f"| {' | '.join(texts)} |"


def ratio(numerator: float | None, denominator: float | None) -> str | None:
    return None if numerator is None or denominator is None else f"{numerator / denominator:.2f}"
