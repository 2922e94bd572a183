"""`bnfit compare`."""

from typing import Annotated, Any

from typer import Argument, Option

import bnfit
from bnfit.cli.options import AsJson, DataFile, Families, LearningOptions, States


def compare(
    networks: Annotated[list[str], Argument(metavar="NETWORK...", help="Files, or arrow text.")],
    data: DataFile,
    latent: Annotated[
        list[str] | None,
        Option(metavar="NODE[=K]", help="A latent (unobserved) node. kind=1-4 tries each K."),
    ] = None,
    prior: Annotated[
        list[str] | None,
        Option(metavar="PRIOR", help="auto, laplace, bdeu:10 ... Repeat it to compare."),
    ] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="HOW", help="em, drop, available or mode. Repeat it too.")
    ] = None,
    folds: Annotated[int, Option(help="Of the cross-validation.")] = 5,
    states: States = None,
    family: Families = None,
    *,
    learning: LearningOptions,
    as_json: AsJson = False,
) -> None:
    """Rank networks, numbers of classes, priors or treatments of gaps."""
    from bnfit.cli import inputs, outputs
    from bnfit.formats.native.priors import prior_from_data

    named: dict[str, Any] = {}
    for source in networks:
        given = inputs.network_or_model(source, [])
        for choice in inputs.each_number_of_classes(latent or []):
            name = " ".join([*[source] * (len(networks) > 1), *choice]) or source
            named[name], hidden = inputs.declared_network(given, family or [], states or [], choice)
            if not (family or states or choice):  # so that compare can tell a model from a graph
                named[name] = given
    priors = {"prior": [prior_from_data(each, bnfit.load) for each in prior]} if prior else {}
    options = vars(learning) | priors
    found = bnfit.compare(
        named, data, missing=missing or "em", folds=folds, latent=hidden, **options
    )
    outputs.print_comparison(found, as_json)
