"""Whether the options of a request suit each other, and the family."""

from .. import families
from ..families import Family
from . import specs
from .reading import Roles
from .request import Request

NATURAL: dict[str, type[Family]] = {
    "se": families.NormalMeans,
    "exposure": families.Poisson,
    "trials": families.Binomial,
}
BY_ROW = "feature", "category", "unit", "interval", "fdr", "budget"
IN_PLACE_OF_KEY = "give its column as --category, or as --unit"
# An option, those that it rules out, and what to add to the message.
APART = (
    ("label", (*NATURAL, "key", "dependence", "no-frequencies", "no-known-as-feature"), ""),
    ("label", BY_ROW, ""),
    ("key", BY_ROW, f": in place of --key, {IN_PLACE_OF_KEY}"),
    ("weight", ("fdr", "budget"), ", since each row is counted as one decision"),
)
NEEDS = {"null": "fdr", "max-units": "unit", "max-unit-age": "unit"}


def together(request: Request, roles: Roles, inherited: str | None = None) -> None:
    """`inherited` is an option that a saved state has settled."""
    values = {name.replace("_", "-"): value for name, value in request}
    given = {"no-" * (value is False) + name for name, value in values.items() if value is not None}
    given |= {*roles.others, inherited or ""}
    given -= set() if request.interval else {"interval"}
    given |= {"feature"} if roles.features else set()
    given |= {"category"} if roles.categories else set()
    for option, others, advice in APART:
        for other in others:
            if {option, other} <= given:
                raise ValueError(f"--{other} and --{option} cannot go together{advice}")
    for option, other in NEEDS.items():
        if option in given and other not in given:
            raise ValueError(f"--{option} goes with --{other}")
    forced = request.dependence and specs.dependence(request.dependence) not in (None, "auto")
    if forced and (clash := sorted(given & {"feature", "category", "unit"})):
        raise ValueError(
            f"--{clash[0]} and --dependence {request.dependence} cannot go together: under "
            "--dependence auto, the latest rows have a say beside the features"
        )


def stream(request: Request) -> None:
    if request.fdr and request.budget:
        raise ValueError("--fdr and --budget cannot go together in one run")


def whole_table(request: Request) -> None:
    if request.roles.key:
        raise ValueError(f"fit takes no --key, since it makes one fit: {IN_PLACE_OF_KEY}")
    if request.roles.label:
        raise ValueError("fit takes no --label: use ebayes run")


def family_suits(family: Family | None, dimension: int | None, roles: Roles) -> None:
    """`dimension` is that of the rows that have been learnt, if it must be kept."""
    family = family or (families.Normal() if len(roles.columns) < 2 else None)
    takes, kind = family and family.known, type(family or families.MultivariateNormal()).__name__
    for role in NATURAL:
        if role in roles.others and role != takes:
            raise ValueError(f"the family {kind} takes no --{role}")
    if family and family.default_known is None and takes not in roles.others:
        raise ValueError(f"the family {kind} needs --{takes}")
    wanted = dimension or (family and family.columns)
    if wanted and wanted != len(roles.columns):
        raise ValueError(
            f"the family {kind} takes {wanted} --column here, not {len(roles.columns)}"
        )


def null_suits(family: Family | None, request: Request, roles: Roles) -> None:
    if len(roles.columns) > 1 or (family and family.multivariate):
        raise ValueError("--fdr takes one --column, since the null is one number")
    if request.null is None and family and family.support[0] >= 0:
        raise ValueError(
            f"with the family {type(family).__name__}, --fdr needs --null: the usual rate or mean, "
            "from which a discovery differs"
        )
