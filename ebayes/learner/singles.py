"""One row at a time. A row that makes nothing due is only decided and buffered."""

from bisect import bisect
from typing import Any

from ..decision import Rule
from ..decision.one_row import UNCUT, WORTH_CUTTING
from ..decision.reader import NUMBERS
from ..drift.tables import heavy
from .stream import Stream

ONE = 1.0  # the default weight, which is told by identity since that is quickest


class Singles(Stream):
    # What `process_one` reads for each row: slots are the quickest to reach.
    __slots__ = (
        "_act",
        "_actions",
        "_answer",
        "_edges",
        "_high",
        "_low",
        "_quick",
        "_usual",
        "_values",
    )

    def process_one(
        self,
        x: Any,
        _: None = None,
        w: Any = ONE,
        se: Any = None,
        exposure: Any = None,
        trials: Any = None,
        features: Any = None,
        unit: Any = None,
    ) -> Any:
        """Act with the rule in force, then learn from the row. All but x are keywords."""
        if _ is not None:  # it stands in for `*`, which would slow every call
            raise TypeError("process_one takes one row; give w=, se=, exposure= or trials= by name")
        if features is not None or unit is not None:
            return self._case(x, w, True, se, exposure, trials, features, unit)
        # Chained comparisons would be slower.
        if self._n < self._safe and w is ONE and se is None and exposure is None and trials is None:
            if type(x) is float and self._low < x and x < self._high:
                action = self._actions[bisect(self._edges, x)]
                if action is None:
                    act = self._act  # or Python would look for a method first
                    action = act(x, self._usual)
            elif (row := self._quick(x, None, None, None)) is not None:
                action, x = self._answer(x, self._act(row[0], self._usual)), row[0]
            else:
                return self._one(x, w, se, exposure, trials, act=True)
            self._values.append(x)
            self._n += 1.0
            return action
        return self._one(x, w, se, exposure, trials, act=True)

    def learn_one(
        self,
        x: Any,
        *,
        w: Any = 1.0,
        se: Any = None,
        exposure: Any = None,
        trials: Any = None,
        features: Any = None,
        unit: Any = None,
    ) -> None:
        if features is None and unit is None:
            self._one(x, w, se, exposure, trials, act=False)
        else:
            self._case(x, w, False, se, exposure, trials, features, unit)

    def _one(self, x: Any, w: Any, se: Any, exposure: Any, trials: Any, act: bool) -> Any:
        rule, buffer = self._model.rule, self._buffer
        if (
            isinstance(w, NUMBERS)
            and 0 < w <= 1e15
            and (n := self._n + (count := float(w) if rule.reader.frequencies else 1.0))
            <= self._model.threshold
            and self._table is self._histories is None
            and (count == 1 or (self._watched and not heavy(count, self._n)))
            and (row := rule.quick(x, se, exposure, trials)) is not None
        ):
            action, plain = None, False
            if follower := self._live and self._live[1]:
                action = rule.answer(x, rule.act_after(follower.ahead, *row)) if act else None
                buffer.aheads.append(follower.ahead)
            elif act:
                action = rule.answer(x, rule.act(*row))
                if plain := w is ONE and se is exposure is trials is None and n < 1e15:
                    self._prepare(rule)  # now, while a failure leaves nothing to undo
            buffer.append(row[0], float(w), row[1])
            self._safe = -1.0
            if len(buffer.values) < self._due or self._steady():
                self._n = n
                if follower:
                    follower.learn(*row)
                elif plain:
                    self._open_short_path()
                return action
        return self._general(x, w, act, se=se, exposure=exposure, trials=trials)

    def _case(self, x: Any, w: Any, act: bool, *given: Any) -> Any:
        """A row with its se, exposure, trials, features and unit."""
        model, histories, buffer, n = self._model, self._histories, self._buffer, self._n + 1
        rule, baseline = model.rule, model.cases.baseline
        if (
            type(w) in (float, int)
            and w == 1
            and n <= model.threshold
            and self._table is None
            and histories
            and baseline
            and histories.n % histories.period
            and (found := rule.read_case(histories, baseline, True, *given[3:], x, *given[:3]))
        ):
            (case, after), follower = found, self._live and self._live[1]
            if follower:
                action = rule.act_after(follower.ahead, *case[:2]) if act else None
                buffer.aheads.append(follower.ahead)
            else:
                action = rule.act_on_case(case) if act else None
            buffer.cases.append(case)
            buffer.append(case.x, 1.0, case.known)
            if len(buffer.values) < self._due or self._steady():
                self._n, self._histories = n, after
                if follower:
                    follower.learn(*case[:2])
                return action
        names = "se", "exposure", "trials", "features", "unit"
        return self._general(x, w, act, **dict(zip(names, given, strict=True)))

    def _general(self, x: Any, w: Any, act: bool, **given: Any) -> Any:
        reader, rows = self._model.reader.one(x, w, learn=True, **given)
        actions = self.take(reader, rows, act)[0]
        return self._model.rule.answer(x, actions.tolist()[0]) if act else None

    def _steady(self) -> bool:
        """Do what the last row has made due. Unless all goes well, put the row back, for `take`."""
        buffer, steady = self._buffer, False
        try:
            monitor, _, fresh = self._looked()
            if fresh is None and not monitor.table:
                if len(buffer) >= self._size:
                    self._start(self._absorbed())
                self._monitor, self._seen, steady = monitor, len(self._buffer.values), True
                self._plan()
        finally:
            if not steady:
                buffer.cut(len(buffer.values) - 1)
        return steady

    def _prepare(self, rule: Rule) -> None:
        """Set up the short path of `process_one` for a rule."""
        if rule is self._short_path_rule:
            return
        lasting = self._model.threshold - self._n > WORTH_CUTTING
        self._edges, self._actions = rule.cuts if lasting else UNCUT
        family = self._model.family
        self._low, self._high = (0.0, 0.0) if family.discrete or family.multivariate else rule.reach
        self._quick, self._act, self._answer = rule.quick, rule.act, rule.answer
        self._usual, self._short_path_rule = self._buffer.usual, rule

    def _open_short_path(self) -> None:
        """Let `process_one` skip its checks for the plain rows that make nothing due."""
        self._values = self._buffer.values
        quiet = self._due - len(self._buffer.values) - 1
        self._safe = min(self._n + quiet - 0.5, self._model.threshold - 2)
