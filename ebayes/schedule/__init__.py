"""When the step runs: the tolerances δⱼ and the thresholds Nⱼ and Mⱼ."""

import math
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, model_validator

from ..data.settings import MAX_DIMENSION, Settings
from ..families import Family
from . import bounds
from .kappa import kappa_of
from .witness import Witness, search

MARGIN = 0.95  # any δⱼ < κ/j serves; the rest allows for cdfs that are known only at cell edges


class Stage(NamedTuple):
    j: int
    delta: float
    N: int  # P[‖Hₙ − Q(G)‖ > δ/2] < 1/j for each n > N
    M: int  # P[‖Hₙ − Q(G)‖ > δ/2 for some n > M] < 2⁻ʲ


class Schedule(Settings):
    """Step j runs when the count first exceeds Nⱼ, or Mⱼ if `almost_sure`.

    By default Nⱼ starts at `first` and grows by `ratio`, and δⱼ follows from it. Or give `delta`,
    as a function of j or as a sequence (no step runs after its last stage), or use `certified`.

    `bound` turns δⱼ into thresholds: "dkw" is the Dvoretzky–Kiefer–Wolfowitz–Massart inequality,
    "massey" the smallest Nⱼ possible in one dimension, and "devroye" holds for the full cdf of rows
    with `dimension` columns. The last two keep the default δⱼ, and move its thresholds.

    >>> Schedule(delta=lambda j: 1 / j).stages(3)[-1]
    Stage(j=3, delta=0.3333333333333333, N=33, M=68)
    """

    almost_sure: bool = False
    first: int = Field(default=4, ge=1)
    ratio: float = Field(default=1.18, gt=1)
    delta: (
        Annotated[tuple[Annotated[float, Field(gt=0)], ...], Field(min_length=1)]
        | Callable[[int], float]
        | None
    ) = None
    kappa: float | None = Field(default=None, gt=0, le=1)  # set by `certified`
    bound: Literal["dkw", "massey", "devroye"] = "dkw"
    dimension: int | None = Field(default=None, ge=1, le=MAX_DIMENSION)

    @model_validator(mode="after")
    def _consistent(self) -> Schedule:
        if self.kappa is not None and self.delta is not None:
            raise ValueError("a certified schedule has its own δⱼ, so it takes no delta=")
        if (self.bound == "devroye") != (self.dimension is not None):
            raise ValueError('bound="devroye" and dimension= go together')
        return self

    @classmethod
    def certified(
        cls,
        family: Family,
        *,
        almost_sure: bool = False,
        bound: Literal["dkw", "massey"] = "dkw",
        known: float | None = None,
    ) -> Schedule:
        """Yakowitz's own schedule for a `Finite` family: P[L(Gₙ, G) > 1/j] < 1/j, his (18).

        `known` is the se, exposure or trials that every row will bring, if not the family's own.

        >>> from ebayes import families
        >>> pair = families.Finite(families.Normal(), mean=[0, 2], sd=1)
        >>> round(Schedule.certified(pair).kappa, 3)  # the largest gap between the two cdfs
        0.683
        """
        return cls(kappa=kappa_of(family, known), almost_sure=almost_sure, bound=bound)

    witness = staticmethod(search)

    @property
    def guarantee(self) -> str:
        """Where δⱼ comes from, which settles what an accepted step shows."""
        if self.kappa is not None:
            return "certified"
        return "geometric" if self.delta is None else "user"

    def stages(self, last: int, factor: float = 1.0) -> list[Stage]:
        """Stages 1 to `last`. `factor` multiplies the bound: the number of views checked."""
        return list(islice(self.unfold(factor), last))

    def unfold(self, factor: float = 1.0) -> Iterator[Stage]:
        n = m = 0
        for j, (delta, rows) in enumerate(self._tolerances(factor), 1):
            if rows is None or self.bound != "dkw":
                rows = self.rows_needed(delta / 2, 1 / j, factor)
            n, m = max(n + 1, rows), max(m + 1, self.rows_needed_forever(delta / 2, j, factor))
            yield Stage(j, delta, n, m)

    def _tolerances(self, factor: float) -> Iterator[tuple[float, int | None]]:
        """Each δⱼ, with the Nⱼ that it was worked out from, if any."""
        n = 0
        for j in count(1):
            if self.kappa is not None:
                yield MARGIN * self.kappa / j, None
            elif self.delta is None:
                n = max(self.first, math.ceil(n * self.ratio))
                yield math.sqrt(2 * math.log(2 * j * factor) / n), n
            elif not callable(self.delta) and j > len(self.delta):
                return
            else:
                delta = self.delta(j) if callable(self.delta) else self.delta[j - 1]
                if not 0 < delta < math.inf:
                    raise ValueError(f"delta must be positive and finite, but delta({j}) = {delta}")
                yield delta, None

    def rows_needed(self, c: float, d: float, factor: float = 1.0) -> int:
        """Yakowitz's N(c, d): past it, P[‖Hₙ − F‖ > c] < d."""
        if self.dimension is not None:
            return bounds.devroye(c, math.log(d), self.dimension)
        # Massey's law is that of like rows. A fractional factor says that the rows differ.
        if self.bound == "massey" and not factor % 1:
            return bounds.massey(c, d / factor)
        return bounds.dkw(c, math.log(d / factor))

    def rows_needed_forever(self, c: float, j: int, factor: float = 1.0) -> int:
        """His M(c, 2⁻ʲ): the same for all later n at once."""
        log_d = -j * math.log(2)
        if self.dimension is not None:
            return bounds.devroye(c, log_d, self.dimension, forever=True)
        return bounds.dkw(c, log_d - math.log(factor) - 1)  # Doob's inequality costs a factor e

    def threshold(self, stage: Stage) -> int:
        return stage.M if self.almost_sure else stage.N

    def locate(self, n: float, factor: float = 1.0) -> tuple[Stage | None, float]:
        """The highest stage whose threshold `n` exceeds, and the threshold after it."""
        reached = None
        for stage in self.unfold(factor):
            if n <= self.threshold(stage):
                return reached, self.threshold(stage)
            reached = stage
        return reached, math.inf
