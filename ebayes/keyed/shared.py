"""The learner over every key's first rows, and when the common model is taken from it."""

import copy
import warnings
from typing import Any, NamedTuple

from ..decision import Reader
from ..learner import Learner, MisfitWarning
from . import young
from .common import Common, learn


class Shared(NamedTuple):
    learner: Learner  # never changed: a refresh makes a new one
    presumed: bool  # that keys are alike, since the user began with a learner that had rows
    common: Common | None = None
    epoch: int = 0
    # The model is refreshed when the rows, or those that are not their key's first, reach these.
    due: tuple[int, int] = (16, 16)

    @classmethod
    def of(cls, template: Learner) -> Shared:
        # Keys come and go, which is no change in what they have in common.
        options = template.options.model_copy(
            update={"detector": None, "dependence": None, "known_as_feature": False}
        )
        state = template.__getstate__()
        model = (
            state.model.absorbing(template.options, state.buffer) if state.buffer else state.model
        )
        state = state._replace(options=options, model=model.unordered(options), buffer=None)
        if state.monitor.scored:
            state = state._replace(monitor=state.monitor.afresh(False))
        learner = Learner.restored(state)
        presumed = bool(template.steps)
        return cls(learner, presumed, learn(learner.rule, None, 0, presumed))

    def having(self, waiting: bytes, reader: Reader) -> Learner:
        """A copy of the learner, which has taken the packed rows."""
        learner = copy.copy(self.learner)
        if waiting:
            with warnings.catch_warnings():  # a key's own learner says if the family misfits it
                warnings.simplefilter("ignore", MisfitWarning)
                learner.take(reader, reader.unpacked(waiting), act=False)
        return learner

    def refreshed(
        self, waiting: bytes, reader: Reader, heads: dict[Any, young.FirstRows], fed: int
    ) -> Shared:
        learner = self.having(waiting, reader)
        sample = young.sample(reversed(heads.values()), reader)
        common = learn(learner.rule, sample, len(heads), self.presumed)
        due = fed + fed // 3 + 16, 2 * (fed - len(heads)) + 16
        return Shared(learner, self.presumed, common, self.epoch + 1, due)
