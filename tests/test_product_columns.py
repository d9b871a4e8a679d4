"""A `Product` of continuous parts, on rounded columns and beside a flag."""

import numpy as np

import ebayes as eb
from ebayes import families


def test_an_unrelated_flag_makes_no_groups():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2)) + 5 * rng.integers(0, 2, (3000, 1))
    family = families.Product(*[families.Normal()] * 3)
    assert eb.fit(np.column_stack([x, rng.random(len(x)) < 0.5]), family).order == 2


def test_rounded_amounts_keep_their_order():
    rng = np.random.default_rng(0)
    x = rng.gamma(25, rng.choice([0.2, 0.5], (5000, 1)), (5000, 2)).round()
    assert eb.fit(x, families.Product(families.Gamma(), families.Gamma())).order == 2
