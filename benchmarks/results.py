"""One line of the benchmark's table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    """The target bounds `ours / reference`, or `ours` itself when there is no reference."""

    case: str
    ours: float
    reference: float | None = None
    unit: str = "samples/s"
    against: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def ratio(self) -> float | None:
        return None if self.reference is None else self.ours / self.reference

    @property
    def target(self) -> str:
        suffix = "" if self.reference is None else "×"
        bounds = {"≥": self.at_least, "≤": self.at_most}
        return ", ".join(f"{sign} {bound:g}{suffix}" for sign, bound in bounds.items() if bound is not None)

    @property
    def missed(self) -> bool:
        value = self.ours if self.ratio is None else self.ratio
        too_low = self.at_least is not None and not value >= self.at_least
        return too_low or (self.at_most is not None and not value <= self.at_most)

    @property
    def verdict(self) -> str:
        if not self.missed:
            return "met" if self.target else ""
        behind = self.ratio is not None and (self.ratio < 1 if self.at_least is not None else self.ratio > 1)
        peer = self.against.startswith(("VW", "River", "scikit-learn"))
        return "MISSED, the peer wins" if behind and peer else "MISSED"
