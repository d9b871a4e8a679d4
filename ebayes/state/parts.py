"""The saved forms of a learner's parts."""

import numpy as np

from ..data import Rows
from ..drift import Monitor
from ..drift.cusum import Cusum
from ..drift.frames import Layout, frame
from ..families import Family
from ..model.model import Shard
from ..prior import Prior
from ..step import Step
from ..summary import Cells, Sample, Summary
from ..summary.empirical import Correction
from .files import Saved
from .values import Floats


class SavedRows(Saved):
    x: Floats
    w: Floats | None  # None if all are 1
    known: float | Floats

    @classmethod
    def of(cls, rows: Rows) -> SavedRows:
        known = rows.each_known
        same = (known == known[0]).all()
        return cls(
            x=rows.x,
            w=None if (rows.w == 1).all() else rows.w,
            known=float(known[0]) if same else known,
        )

    def restored(self) -> Rows:
        return Rows.of(self.x, self.known) if self.w is None else Rows(self.x, self.w, self.known)


class SavedPrior(Saved):
    weights: Floats
    theta: Floats
    ids: list[int]

    @classmethod
    def of(cls, prior: Prior) -> SavedPrior:
        return cls(weights=prior.weights, theta=prior.theta, ids=list(prior.ids))

    def restored(self, family: Family) -> Prior:
        return Prior.of(family, self.weights, self.theta, self.ids)


class SavedStep(Saved):
    j: int
    n: int | float
    delta: float
    distance: float
    slack: float
    accepted: bool
    guarantee: str
    c: float | None
    best: SavedPrior
    prior: SavedPrior | None  # None if it is `best`
    resolution: float

    @classmethod
    def of(cls, step: Step) -> SavedStep:
        prior = None if step.prior == step.best else SavedPrior.of(step.prior)
        return cls(**{**vars(step), "best": SavedPrior.of(step.best), "prior": prior})

    def restored(self, family: Family) -> Step:
        best = self.best.restored(family)
        prior = best if self.prior is None else self.prior.restored(family)
        return Step(**{**dict(self), "best": best, "prior": prior})


class SavedFits(Saved):
    weights: Floats
    theta: Floats
    c: Floats
    shrink: Floats


class SavedCells(Saved):
    table: Floats
    known: float
    resolution: float
    unsure: float

    def restored(self, family: Family) -> Cells:
        return Cells(**dict(self))


class SavedSample(Saved):
    rows: SavedRows
    noise: Floats
    correction: tuple[SavedPrior, Floats, Floats] | None

    def restored(self, family: Family) -> Sample:
        correction = None
        if self.correction is not None:
            guide, counts, sums = self.correction
            correction = Correction(guide.restored(family), counts, sums)
        return Sample(self.rows.restored(), self.noise, correction)


def saved_summary(summary: Summary) -> SavedCells | SavedSample:
    if isinstance(summary, Cells):
        return SavedCells(**vars(summary))
    held = summary.correction
    correction = held and (SavedPrior.of(held.guide), held.counts, held.sums)
    return SavedSample(rows=SavedRows.of(summary.rows), noise=summary.noise, correction=correction)


class SavedShard(Saved):
    summary: SavedCells | SavedSample
    guide: SavedPrior | None

    @classmethod
    def of(cls, part: Shard) -> SavedShard:
        guide = None if part.guide is None else SavedPrior.of(part.guide)
        return cls(summary=saved_summary(part.summary), guide=guide)

    def restored(self, family: Family) -> Shard:
        guide = None if self.guide is None else self.guide.restored(family)
        return Shard(self.summary.restored(family), guide)


class SavedCusum(Saved):
    prior: SavedPrior
    known: float
    varied: bool
    present: Floats
    surprise: Floats
    born: int
    groups: list[int]  # that have had rows
    bag: Floats  # of those
    sums: Floats

    @classmethod
    def of(cls, watch: Cusum) -> SavedCusum:
        layout, bag = watch.frame.layout, watch.bag.reshape(len(watch.bag), -1)
        used = bag[-1] >= 1
        return cls(
            **{**layout._asdict(), "prior": SavedPrior.of(layout.prior)},
            born=watch.born,
            bag=bag[:, used],
            groups=np.flatnonzero(used).tolist(),
            sums=watch.sums,
        )

    def restored(self, family: Family) -> Cusum:
        prior = self.prior.restored(family)
        layout = Layout(prior, self.known, self.varied, self.present, self.surprise)
        watch = Cusum.of(frame(layout), self.born)
        watch.bag.reshape(len(watch.bag), -1)[:, self.groups] = self.bag
        return watch._replace(sums=self.sums)


class SavedMonitor(Saved):
    age: int
    looks: int
    watches: list[SavedCusum]
    window: SavedRows | None

    @classmethod
    def of(cls, monitor: Monitor) -> SavedMonitor:
        recent = monitor.recent()
        return cls(
            age=monitor.age,
            looks=monitor.looks,
            watches=[SavedCusum.of(watch) for watch in monitor.cusums],
            window=None if recent is None else SavedRows.of(recent),
        )

    def restored(self, family: Family) -> Monitor:
        watches = tuple(watch.restored(family) for watch in self.watches)
        window = () if self.window is None else (self.window.restored(),)
        return Monitor(self.age, self.looks, watches, window, sum(map(len, window)))
