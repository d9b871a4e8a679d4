"""What a way of choosing Gₙ is given, and what it returns."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..data import Array, Rows, Settings
from ..families import Chart, Extensible, Family, MultivariateNormal
from ..fitting import Band, Fits, Problem
from ..prior import Prior
from ..schedule import Stage
from ..summary import Empirical, Summary
from ..summary.summits import without_summits

FINE_ROUNDING = 0.05  # of an atom's spread; a resolution below this changes nothing
SPIKE_WIDTH = 0.1  # of a rounding interval


@dataclass(frozen=True)
class StageData:
    family: Family
    summary: Summary
    stage: Stage
    rng: np.random.Generator
    fits: Fits | None = None  # the candidates that the last step left
    resolution: float | None = None  # the user's; otherwise it comes from the rows
    average: bool = True  # may Gₙ be an average of candidates?
    batch: bool = False  # no step follows, so this one must search to the end
    order_changed: bool = False  # at the last step, so more may be left to find
    settled: bool = False  # `fits` have the structure, so only their parameters are left to move
    most_spikes: int | None = None  # that may be set apart, as atoms of their own
    start: tuple[Prior, float] | None = None  # earlier knowledge, and the rows that it counts as

    @cached_property
    def empirical(self) -> Empirical:
        # The error of a cell's two points falls as its width to the fourth power.
        order = 1 if self.fits is None else int(self.fits.order[0])
        if self.valleys is not None:
            order = max(order, len(self.valleys) + 1)
        size = 8 + 4 * order + 4 * max(order - 6, 0) + 3 * self.summary.n**0.25 + 96 * self.batch
        whole = self.summary.empirical(self.family, int(size), self.resolution)
        whole = without_summits(whole) if self.family.multivariate else whole
        return whole.with_spikes(self.most_spikes)

    @cached_property
    def valleys(self) -> Array | None:
        return self.summary.valleys()

    @cached_property
    def fitted(self) -> Empirical:
        """The stream, followed by the rows that stand for earlier knowledge."""
        if self.start is None:
            return self.empirical
        prior, worth = self.start
        return self.empirical.plus(prior.typical_rows(worth, self.known))

    @cached_property
    def chart(self) -> Chart:
        extensible, rows = self.family.ability(Extensible), self.fitted.rows
        return extensible.chart(rows) if extensible else Chart(self.family.scorable(rows))

    @cached_property
    def points(self) -> Rows:
        """The whole stream, spikes too, in the data's own terms."""
        rows, spikes = self.empirical.rows, self.empirical.spikes
        return self.family.scorable(Rows.join([rows, spikes]) if len(spikes) else rows)

    @cached_property
    def known(self) -> float:
        """A typical se, exposure or trials, at which atoms are compared."""
        return self.points.typical_known() or 1.0

    @cached_property
    def problem(self) -> Problem:
        """Plain maximum likelihood on the summary, in the chart's terms."""
        floor = self.charted(self.empirical.least_scale)
        widths = np.asarray(self.charted(self.empirical.resolution))
        steps = widths if self.family.multivariate else None
        return Problem(self.family, self.chart.rows, floor, self.interval, steps=steps)

    @cached_property
    def band(self) -> Band:
        """In the chart's terms."""
        width = self.charted(self.empirical.resolution)
        rows = self.chart.rows[: len(self.empirical.rows)]
        return Band.around(self.family, rows, self.empirical, width)

    @property
    def interval(self) -> float:
        """The width that each row stands for, in one continuous dimension."""
        exact = self.family.discrete or self.family.multivariate
        return 0.0 if exact else float(self.empirical.resolution)

    @cached_property
    def noise(self) -> float:
        """How many times noisier the summary's likelihood is than that of all the rows."""
        noise = self.empirical.noise
        return 1.0 if noise is None else 1 + float(noise.sum()) / self.summary.n

    @property
    def slack(self) -> float:
        """How far the cdf that the summary gives may be from that of all the rows."""
        unsure = self.empirical.unsure / self.summary.n
        return unsure + self.stage.delta / 2 * (self.noise - 1) ** 0.5

    @property
    def tolerance(self) -> float:
        return self.stage.delta / 2 + self.slack

    def charted(self, by_column: Array | float) -> Array | float:
        kept = self.chart.kept
        return by_column if kept is None else np.asarray(by_column)[kept]

    def prior(self, weights: Array, theta: Array) -> Prior:
        """A fit in the data's own terms, with an atom added for each spike."""
        empirical = self.empirical
        spikes, rest = empirical.spikes, empirical.rows.w.sum()
        thetas = [self.chart.outward(theta)] if len(weights) else []
        if len(spikes):
            width = np.minimum(empirical.least_scale, SPIKE_WIDTH * empirical.resolution)
            width = np.where(width > 0, width, empirical.least_scale)
            thetas.append(self.family.alone(spikes, np.broadcast_to(width, spikes.x.shape)))
            weights = np.concatenate([weights * rest, spikes.w]) / (rest + spikes.w.sum())
        return Prior.of(self.family, weights, np.vstack(thetas))

    def choice(
        self, weights: Array, theta: Array, fits: Fits | None = None, c: float | None = None
    ) -> Choice:
        """Of one member. It and `fits` are in the chart's terms."""
        prior, fits = self.prior(weights, theta), fits and self.outward(fits)
        distance = self.band.distance(weights, theta)
        return Choice(prior, prior, distance, fits, c if self.family.scaled else None)

    def outward(self, fits: Fits) -> Fits:
        return replace(fits, theta=self.chart.outward(fits.theta))

    def felt_interval(self, prior: Prior) -> float:
        """`interval`, unless it is too fine to change a posterior."""
        if not self.interval:
            return 0.0
        narrowest = self.family.spread(prior.theta, self.known).min()
        return self.interval if self.interval > FINE_ROUNDING * narrowest else 0.0


class Choice(NamedTuple):
    best: Prior  # the single best member
    prior: Prior  # Gₙ: `best` itself, or an average
    distance: float  # of Gₙ from the summary's cdf
    fits: Fits | None = None  # starts for the next step, best first
    c: float | None = None  # the constraint that `best` was fitted under


class Method(Settings):
    """A way to choose Gₙ."""

    @property
    def initial(self) -> Prior | None:
        """The prior to act on before the first step, if there is one."""
        return None

    def suit(self, family: Family) -> None:
        """Raise if this cannot serve the family."""
        if self.initial is not None and type(given := self.initial.family) is not type(family):
            names = type(family).__name__, type(given).__name__
            raise ValueError("the starting prior must be of {}, not of {}".format(*names))
        # The start's family becomes the learner's, which would then lose its covariance type.
        if self.initial is not None and isinstance(family, MultivariateNormal) and given != family:
            raise ValueError(f"the starting prior must be of {family!r}, not of {given!r}")

    @property
    def most_spikes(self) -> int | None:
        """How many repeated values may become atoms outside the fit; None if all."""
        return None

    def admit(self, family: Family, rows: Rows) -> None:
        """Raise if a batch cannot be fitted in this way."""

    @abstractmethod
    def choose(self, data: StageData) -> Choice:
        """Called only while there are rows besides the spikes."""
