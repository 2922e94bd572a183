"""The commands that learn: `fit`, `update`, `merge` and `compare`."""

import shlex
import sys
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import bnfit
from bnfit.cli.options import AsJson, DataFile, Families, LearningOptions, States, Weights


@dataclass
class _Resources:
    threads: Annotated[int | None, Option(help="Default: every core.")] = None
    memory: Annotated[
        float, Option(metavar="GB", help="The most memory for EM's cache of records.")
    ] = 8.0
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers read the files.")
    ] = None


@dataclass
class _FitKeywords(_Resources, LearningOptions):
    """Those that `bnfit.fit` takes just as they are typed."""

    estimate: Annotated[str, Option(help="The posterior's mean, or its mode.")] = "mean"
    missing: Annotated[str, Option(help="For gaps: em, drop, available or mode.")] = "em"
    tol: Annotated[
        float | None,
        Option(help="Least objective gain per record. Default: 1e-8, or 1e-10 if latent."),
    ] = None
    online: Annotated[bool, Option("--online", help="One pass of stepwise EM.")] = False


def fit(
    network: Annotated[
        str,
        Argument(
            metavar="NETWORK", help="A .toml, .bif, .net ... file, or text like 'a -> b -> c'."
        ),
    ],
    data: DataFile,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Save the model here: .json, .bif ...")
    ] = None,
    prior: Annotated[
        list[str] | None,
        Option(
            metavar="[NODE=]PRIOR",
            help="auto (the default), none, laplace, jeffreys, perks, cv, a number or bdeu:ESS. "
            "For one node, also counts by state: storm=no:9,yes:1.",
        ),
    ] = None,
    expert: Annotated[
        Path | None, Option(metavar="MODEL", help="Take this model's tables as the prior.")
    ] = None,
    strength: Annotated[
        list[str] | None,
        Option(metavar="[NODE=]N", help="What an expert's row is worth. Default: its experience."),
    ] = None,
    latent: Annotated[
        list[str] | None,
        Option(metavar="NODE[=K]", help="A latent (unobserved) node, with K classes."),
    ] = None,
    states: States = None,
    family: Families = None,
    start: Annotated[Path | None, Option(metavar="MODEL", help="Start EM from this model.")] = None,
    frozen: Annotated[
        list[str] | None, Option(metavar="NODE", help="Keep this node's table from --start.")
    ] = None,
    *,
    keywords: _FitKeywords,
) -> None:
    """Learn a network's tables from records."""
    from bnfit.cli import inputs, outputs
    from bnfit.utils.files import extension

    opened: list[Path] = []
    given = inputs.network_or_model(network, opened)
    outputs.require_model_destination(output, opened, data, expert, start)
    discards_numbers = isinstance(given, bnfit.Model) and not (given.history or expert or frozen)
    graph, hidden = inputs.declared_network(given, family or [], states or [], latent or [])
    try:
        model = bnfit.fit(
            graph,
            data,
            prior=inputs.chosen_prior(graph, prior or [], expert, strength or []),
            latent=hidden,
            start=None if start is None else inputs.load_model(start),
            frozen=inputs.node_list(graph, frozen),
            **vars(keywords),
        )
    except bnfit.Interrupted as stopped:
        # Never over a file, which may hold a finished model or this fit's start.
        endings = chain([".partial.json"], (f".partial-{number}.json" for number in count(2)))
        kept = next(
            at for at in map((output or Path("model")).with_suffix, endings) if not at.exists()
        )
        bnfit.save(stopped.model, kept)
        advice = f"To resume EM, add --start {shlex.quote(str(kept))}"
        print(f"Interrupted. {advice}", file=sys.stderr)
        raise Exit(130) from None
    if output is not None:
        bnfit.save(model, output)
    outputs.print_model(model)
    if discards_numbers and start is None:
        has_experience = any(note.experience is not None for note in graph.notes.values())
        advice = f"--expert {shlex.quote(network)}{'' if has_experience else ' --strength N'}"
        print(f"\nThe parameters in {network} were not used. To refine them, add {advice}.")
    if output is None:
        print("\nNot saved: add -o MODEL.json to keep it.")
    elif extension(output) == ".json":
        print(f"\nSaved to {output}. Next: bnfit check, show or query.")
    else:
        print(f"\nSaved to {output}. For intervals, checks and updates, fit to a .json file.")


def update(
    model: Annotated[Path, Argument(metavar="MODEL", help="A .json model from bnfit fit.")],
    data: DataFile,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Save the result here. Default: in place.")
    ] = None,
    fading: Annotated[float, Option(help="First multiply the old statistics by this.")] = 1.0,
    weights: Weights = None,
    unknown: Annotated[
        str | None, Option(help="For a value that is no state: error, missing, or add.")
    ] = None,
    *,
    resources: _Resources,
) -> None:
    """Add records to a fitted model."""
    from bnfit.cli import inputs, outputs
    from bnfit.records import overwriting

    is_in_place = overwriting.is_in_place(output := output or model, model)
    outputs.require_model_destination(output, data, None if is_in_place else model)
    old = model if is_in_place else inputs.load_model(model)
    updated = bnfit.update(old, data, fading, weights, unknown=unknown, **vars(resources))
    if not is_in_place:
        bnfit.save(updated, output)
    outputs.print_model(updated)
    print(f"\nSaved to {output}.")


def merge(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Models of one graph.")],
    output: Annotated[Path, Option("--output", "-o", help="Save the pooled model here.")],
    prior: Annotated[str | None, Option(help="Default: that of the models.")] = None,
) -> None:
    """Pool models that were fitted to different records."""
    from bnfit.cli import inputs, outputs
    from bnfit.formats.native.priors import prior_from_data

    outputs.require_model_destination(output, models)
    chosen = {} if prior is None else {"prior": prior_from_data(prior, bnfit.load)}
    merged = bnfit.merge(map(inputs.load_model, models), **chosen)
    bnfit.save(merged, output)
    outputs.print_model(merged)
    print(f"\nSaved to {output}.")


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
