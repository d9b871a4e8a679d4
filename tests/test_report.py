import subprocess
import sys
import warnings
from base64 import b64decode
from functools import cache
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from scipy import stats

import ebayes as eb
from ebayes import families, losses, report

PICTURES = [report.fit, report.decisions, report.cdf, report.gap, report.regret, report.atoms]
SPARSE = eb.Schedule(first=40, ratio=2)
COLUMN, ACTIONS = "温度 $x^{$ <script>alert(1)</script>", ("_keep & <b>", "$\\nope$\x01")
TRUTH = eb.Prior(families.Normal(), [0.7, 0.3], mean=[0, 4], sd=[1, 1])


def learnt(x, family=None, loss=None, **known):
    learner = eb.Learner(family, loss, SPARSE)
    learner.learn_many(x, **known)
    return learner


def groups(rng, centres, n=1000):
    centres = np.array(centres, float)
    return centres[rng.choice(len(centres), n)]


def exposed(rng, loss, scale):
    exposure = np.append(0, scale * rng.lognormal(0, 1, 999))
    x = rng.poisson(groups(rng, [1, 3]) * exposure)
    return learnt(x, families.Poisson(), loss, exposure=exposure)


def measured(rng, loss):
    se = np.append(0, rng.uniform(0.5, 2, 999))
    return learnt(rng.normal(groups(rng, [0, 4]), se), families.NormalMeans(), loss, se=se)


def gappy(rng):
    x = rng.normal(groups(rng, [[0, 0, 0, 0], [0, 6, 0, 5]], 400))
    x[:, 2] = 7.0
    return learnt(np.where(rng.random(x.shape) < 0.05, np.nan, x), loss=losses.ZeroOne())


CASES = {
    "named actions": lambda rng: learnt(
        TRUTH.sample(3000, 0), loss=losses.Threshold(2, miss=5, actions=ACTIONS)
    ),
    "spike and outlier": lambda rng: learnt(
        np.insert(rng.normal(groups(rng, [5, 9])) * (rng.random(1000) < 0.6), 500, 1e9)
    ),
    "rounded": lambda rng: learnt(rng.normal(groups(rng, [0, 4])).round(), loss=losses.ZeroOne()),
    "constant": lambda rng: learnt([3.0] * 50),
    "counts": lambda rng: learnt(rng.poisson(groups(rng, [1, 8])), families.Poisson()),
    "few events": lambda rng: exposed(rng, losses.Threshold(2), 0.1),
    "rates": lambda rng: exposed(rng, None, 30),
    "se": lambda rng: measured(rng, losses.Threshold(2, abstain=0.2)),
    "plane": lambda rng: learnt(rng.normal(groups(rng, [[0, 0], [5, 3]])), loss=losses.ZeroOne()),
    "vector action": lambda rng: learnt(rng.normal(groups(rng, [[0, 0], [5, 3]], 200))),
    "missing and constant columns": gappy,
    "one column as a vector": lambda rng: learnt(
        rng.normal(groups(rng, [[0], [5]], 200)), families.MultivariateNormal()
    ),
    "trials": lambda rng: learnt(
        rng.binomial(trials := rng.integers(1, 200, 1000), groups(rng, [0.1, 0.6])),
        families.Binomial(),
        losses.Threshold(0.3),
        trials=trials,
    ),
    "positive": lambda rng: learnt(rng.gamma(groups(rng, [0.5, 20])), families.Gamma()),
    "heavy tails": lambda rng: learnt(
        groups(rng, [0, 20]) + rng.standard_cauchy(1000), families.Cauchy(), losses.ZeroOne()
    ),
    "mixed columns": lambda rng: learnt(
        np.column_stack([rng.poisson(mean := groups(rng, [1, 9], 400)), rng.exponential(mean)]),
        families.Product(families.Poisson(), families.Exponential()),
        losses.ZeroOne(),
    ),
    "no steps": lambda rng: learnt([1.0, 2.0]),
    "no rows": lambda rng: eb.Learner(),
}


@cache
def case(name):
    return CASES[name](np.random.default_rng(0))


def drawn(picture, learner, **options):
    return picture(learner, Figure().add_subplot(), **options)


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "img":
            kind, _, data = dict(attrs)["src"].partition(",")
            assert kind == "data:image/svg+xml;base64"
            self.pictures.append(ElementTree.fromstring(b64decode(data)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("name", CASES)
def test_every_picture_draws_without_a_warning_and_changes_nothing(name):
    learner = case(name)
    before = learner.to_bytes()
    for picture in PICTURES:
        with warnings.catch_warnings(action="error"):
            ax = drawn(picture, learner)
        assert ax.has_data() == bool(learner.steps or (learner.n and picture is report.fit))
    assert learner.to_bytes() == before


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("no ")])
def test_an_accepted_fit_is_drawn_inside_its_band(name):
    assert case(name).steps[-1].accepted
    assert "outside" not in labels(drawn(report.gap, case(name)))


def test_the_histogram_curves_and_cut_match_the_rows_and_the_rule():
    learner, x = case("named actions"), TRUTH.sample(3000, 0)
    ax = drawn(report.fit, learner)
    shares, edges, _ = ax.patches[0].get_data()
    assert shares == pytest.approx(np.histogram(x, edges)[0] / len(x), abs=0.004)
    at, curve = ax.lines[0].get_data()
    density = sum(
        weight * stats.norm.pdf(at, atom.mean, atom.sd)
        for weight, atom in zip(learner.prior.weights, learner.prior.atoms, strict=True)
    )
    assert curve == pytest.approx(density * (edges[1] - edges[0]), abs=1e-4)
    cut = ax.lines[-1].get_xdata()[0]
    assert tuple(learner.predict_many([cut - 0.01, cut + 0.01])) == ACTIONS


def test_the_gap_is_the_fitted_cdf_less_the_empirical_one():
    learner = case("counts")
    rng = np.random.default_rng(0)
    x = rng.poisson(groups(rng, [1, 8]))
    at, gap = drawn(report.gap, learner).lines[1].get_data()
    rates = [[atom.rate] for atom in learner.prior.atoms]
    fitted = learner.prior.weights @ stats.poisson.cdf(at, rates)
    assert gap == pytest.approx(fitted - (x[:, None] <= at).mean(axis=0))


def test_rounded_rows_get_one_bar_a_value():
    edges = drawn(report.fit, case("rounded")).patches[0].get_data().edges
    assert np.diff(edges) == pytest.approx(1) and edges % 1 == pytest.approx(0.5)


def test_a_spike_and_an_outlier_do_not_flatten_the_picture():
    ax = drawn(report.fit, case("spike and outlier"))
    assert -2 < ax.get_xlim()[0] < 0 and 11 < ax.get_xlim()[1] < 15 and ax.get_ylim()[1] < 0.1
    notes = " ".join(text.get_text() for text in ax.texts)
    assert "↑" in notes and "0.1% of the rows lie outside" in notes
    assert drawn(report.decisions, case("spike and outlier")).lines[0].get_ydata().min() < 1e-6


@pytest.mark.parametrize("spikes", [(0, 0.3), (9.6, 10)])
def test_close_spikes_share_a_label_inside_the_picture(spikes):
    x = np.append(np.repeat(spikes, [300, 400]), np.linspace(0, 10, 300))
    learner = eb.Learner(schedule=eb.Schedule(first=2000))
    learner.learn_many(x)
    ax = drawn(report.fit, learner)
    (label,) = [text for text in ax.texts if "↑" in text.get_text()]
    assert label.get_text().strip() == "↑ 30%, 40%"
    assert all(map(ax.bbox.containsx, label.get_window_extent().intervalx))


def test_the_regions_in_the_plane_are_the_rules():
    learner = case("plane")
    (mesh,) = [c for c in drawn(report.fit, learner).collections if isinstance(c, QuadMesh)]
    corners = mesh.get_coordinates()
    centres = (corners[1:, 1:] + corners[:-1, :-1]).reshape(-1, 2) / 2
    shown = np.array(learner.prior.ids)[mesh.get_array().ravel()]
    assert np.array_equal(shown, learner.predict_many(np.array(centres))) and np.ptp(shown)


def test_of_many_columns_those_that_tell_the_groups_apart_are_drawn():
    learner = case("missing and constant columns")
    ax = drawn(report.fit, learner, columns=list("abcd"))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "d")
    ax = drawn(report.fit, learner, columns=list("abcd"), show=["c", 0])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "a")
    with pytest.raises(ValueError, match="no column 'e'"):
        drawn(report.fit, learner, show=["e", 0])
    with pytest.raises(ValueError, match="needs 4 names"):
        drawn(report.fit, learner, columns=["a"])


def test_exact_regret_is_drawn_on_log_axes():
    learner = case("named actions")
    ax, history = drawn(report.regret, learner, truth=TRUTH), learner.regret(TRUTH).history
    n, regret = ax.lines[0].get_data()
    assert list(n) == [*(step.n for step in learner.steps), 3000]
    assert regret[:-1] == pytest.approx([period.regret for period in history[1:]], abs=1e-7)
    assert ax.get_xscale() == ax.get_yscale() == "log" and labels(ax) == ["exact", "step"]


def test_the_page_stands_alone_and_keeps_names_as_text(tmp_path):
    path, title = tmp_path / "page.html", "</title><img src=x>"
    pyplot.close("all")
    report.write(case("named actions"), path, [COLUMN], title)
    page = Page(path.read_text(encoding="utf-8"))
    assert not page.tags & {"script", "b", "link", "a"} and len(page.pictures) == 7
    assert all(text in page.text for text in (COLUMN, title, *ACTIONS, "3,000 rows", "2 Normal"))
    assert {COLUMN, ACTIONS[0], "$\\nope$"} <= {t.strip() for t in page.pictures[0].itertext()}
    assert not pyplot.get_fignums()


def test_a_loaded_learner_gives_the_same_page(tmp_path):
    case("counts").save(tmp_path / "state.json")
    assert report.html(eb.Learner.load(tmp_path / "state.json")) == report.html(case("counts"))


@pytest.mark.parametrize(("name", "pictures"), [("no rows", 0), ("no steps", 1)])
def test_the_page_before_any_step(name, pictures):
    page = Page(report.html(case(name)))
    assert "too few for a first fit" in page.text and len(page.pictures) == pictures


def test_misfit_shows_in_the_words_and_the_pictures():
    with pytest.warns(eb.MisfitWarning):
        learner = learnt(np.random.default_rng(0).binomial(10, 0.5, 3000), families.Poisson())
    assert "No mixture of Poisson" in Page(report.html(learner)).text
    assert "outside" in labels(drawn(report.gap, learner))
    assert "step with misfit" in labels(drawn(report.regret, learner))


def test_a_change_shows_in_the_words_and_the_pictures():
    with pytest.warns(eb.learner.ChangeWarning):
        learner = learnt(np.random.default_rng(0).normal(np.repeat([0, 20], 1500)))
    assert "changed once, at about row 1,500" in Page(report.html(learner)).text
    assert drawn(report.fit, learner).get_xlim()[0] > 10
    for picture in (report.regret, report.atoms):
        ax = drawn(picture, learner)
        assert "change" in labels(ax) and ax.lines[-1].get_xdata()[0] == 1500


def test_a_classifier_is_drawn_with_its_own_actions():
    rng, labels_seen = np.random.default_rng(0), ["<b>ok</b>", "$bad^$"]
    costs = {"ship": [0, 20], "scrap": [1, 0]}
    loss = losses.CostMatrix({a: dict(zip(labels_seen, c, strict=True)) for a, c in costs.items()})
    model = eb.MixtureClassifier(loss, schedule=SPARSE)
    y = rng.choice(2, 400)
    model.learn_many(
        rng.normal(5 * y), [None if i % 10 else labels_seen[c] for i, c in enumerate(y)]
    )
    cuts = [line.get_xdata()[0] for line in drawn(report.fit, model).lines if line.get_ls() == "--"]
    assert cuts
    for cut in cuts:
        assert set(model.predict_many([cut - 0.01, cut + 0.01])) == {"ship", "scrap"}
    page = Page(report.html(model))
    assert all(text in page.text for text in (*labels_seen, f"was {model.cost.realised:.3g}"))
    assert "b" not in page.tags and len(page.pictures) == 5


def test_named_columns_keep_their_own_order():
    model = eb.MixtureClassifier(schedule=SPARSE)
    for width, depth in np.random.default_rng(0).normal([100, 0], size=(50, 2)):
        model.learn_one({"width": width, "depth": depth}, "good")
    ax = drawn(report.fit, model, columns=["width", "depth"])
    limits = {ax.get_xlabel(): ax.get_xlim(), ax.get_ylabel(): ax.get_ylim()}
    assert limits["depth"][1] < 50 < limits["width"][0]


def test_a_classifier_with_no_labels_can_be_drawn():
    model = eb.MixtureClassifier(schedule=SPARSE)
    model.learn_many(np.random.default_rng(0).normal(size=(50, 2)))
    assert labels(drawn(report.fit, model)) == ["no label yet"]


def test_the_page_of_many_keys():
    keyed = eb.Keyed(eb.Learner(schedule=SPARSE))
    assert "0 rows under 0 keys" in Page(report.html(keyed)).text
    keyed.learn_many(["small"] + ["<b>large</b>"] * 600, TRUTH.sample(601, 0))
    page = Page(report.html(keyed, ["width"]))
    assert "601 rows under 2 keys" in page.text and "b" not in page.tags
    assert page.text.index("<b>large</b>") < page.text.index("small")
    with pytest.raises(TypeError, match=r"keyed\[key\]"):
        report.fit(keyed)


def test_without_axes_a_picture_goes_to_pyplot():
    pyplot.switch_backend("agg")
    assert report.cdf(case("counts")) is pyplot.gca()
    pyplot.close("all")


def test_without_matplotlib_it_says_how_to_install_it():
    code = "import sys; sys.modules['matplotlib'] = None; import ebayes; ebayes.report"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'ebayes[plot]'" in result.stderr


def test_the_notebook_view_lists_the_atoms():
    learner = case("counts")
    page = Page(learner._repr_html_())
    assert "1,000 rows" in page.text
    assert all(f"{atom.rate:.6g}" in page.text for atom in learner.steps[-1].best.atoms)
