"""The commands that learn: `fit`, `update` and `merge`."""

import shlex
import sys
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import bnfit
from bnfit.cli.options import (
    Approximate,
    DataFile,
    Families,
    MaxIter,
    Restarts,
    Seed,
    SequenceColumn,
    States,
    TimeColumn,
    Unknown,
    Weights,
    reads_records,
)

Threads = Annotated[int | None, Option(help="Default: every core.")]
Memory = Annotated[float, Option(metavar="GB", help="The most that EM keeps of large records.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers read the files.")
]


@reads_records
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
    estimate: Annotated[str, Option(help="The posterior's mean, or its mode.")] = "mean",
    missing: Annotated[str, Option(help="For gaps: em, drop, available or mode.")] = "em",
    weights: Weights = None,
    latent: Annotated[
        list[str] | None,
        Option(metavar="NODE[=K]", help="A node that no record shows, with K classes."),
    ] = None,
    states: States = None,
    family: Families = None,
    unknown: Unknown = "error",
    sequence: SequenceColumn = None,
    time: TimeColumn = None,
    start: Annotated[Path | None, Option(metavar="MODEL", help="Start EM from this model.")] = None,
    frozen: Annotated[
        list[str] | None, Option(metavar="NODE", help="Keep this node's table from --start.")
    ] = None,
    restarts: Restarts = None,
    max_iter: MaxIter = 10_000,
    tol: Annotated[
        float | None, Option(help="Least gain a record. Default: 1e-8, or 1e-10 if latent.")
    ] = None,
    seed: Seed = 0,
    approximate: Approximate = False,
    online: Annotated[bool, Option("--online", help="One pass of stepwise EM.")] = False,
    threads: Threads = None,
    memory: Memory = 8.0,
    scheduler: Scheduler = None,
) -> None:
    """Learn a network's tables from records."""
    from bnfit.cli import inputs, outputs
    from bnfit.formats.files import require_savable
    from bnfit.records.overwriting import require_apart
    from bnfit.utils.files import extension

    if output is not None:
        require_savable(output)
    opened: list[Path] = []
    given = inputs.network_or_model(network, opened)
    require_apart(output, opened, data, expert, start)
    discards_numbers = isinstance(given, bnfit.Model) and not (given.history or expert or frozen)
    graph, hidden = inputs.declared_network(given, family or [], states or [], latent or [])
    learn = partial(
        bnfit.fit,
        graph,
        data,
        prior=inputs.chosen_prior(graph, prior or [], expert, strength or []),
        estimate=estimate,
        missing=missing,
        weights=weights,
        latent=hidden,
        unknown=unknown,
        start=None if start is None else inputs.load_model(start),
        frozen=inputs.node_list(graph, frozen),
        restarts=restarts,
        max_iter=max_iter,
        tol=tol,
        seed=seed,
        threads=threads,
        sequence=sequence,
        time=time,
        approximate=approximate,
        online=online,
        memory=memory,
        scheduler=scheduler,
    )
    try:
        model = learn()
    except bnfit.Interrupted as stopped:
        # Never over a file, which may hold a finished model or this fit's start.
        endings = chain([".partial.json"], (f".partial-{number}.json" for number in count(2)))
        kept = next(
            at for at in map((output or Path("model")).with_suffix, endings) if not at.exists()
        )
        bnfit.save(stopped.model, kept)
        advice = f"To go on from where EM was, add --start {shlex.quote(str(kept))}"
        print(f"Interrupted. {advice}", file=sys.stderr)
        raise Exit(130) from None
    if output is not None:
        bnfit.save(model, output)
    outputs.print_model(model)
    if discards_numbers and start is None:
        has_experience = any(note.experience is not None for note in graph.notes.values())
        advice = f"--expert {shlex.quote(network)}{'' if has_experience else ' --strength N'}"
        print(f"\nThe numbers in {network} were not used. To refine them, add {advice}.")
    if output is None:
        print("\nNot saved: add -o MODEL.json to keep it.")
    elif extension(output) == ".json":
        print(f"\nSaved to {output}. Next: bnfit check, show or query.")
    else:
        print(f"\nSaved to {output}. For intervals, checks and updates, fit to a .json file.")


@reads_records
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
    threads: Threads = None,
    memory: Memory = 8.0,
    scheduler: Scheduler = None,
) -> None:
    """Add records to a fitted model."""
    from bnfit.cli import inputs, outputs
    from bnfit.formats.files import require_savable
    from bnfit.records import overwriting

    is_in_place = overwriting.is_in_place(output := output or model, model)
    overwriting.require_apart(output, data, None if is_in_place else model)
    require_savable(output)
    updated = bnfit.update(
        model if is_in_place else inputs.load_model(model),
        data,
        fading,
        weights,
        unknown=unknown,
        threads=threads,
        memory=memory,
        scheduler=scheduler,
    )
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
    from bnfit.formats.files import require_savable
    from bnfit.formats.native.declarations import prior_from_data
    from bnfit.records.overwriting import require_apart

    require_apart(output, models)
    require_savable(output)
    chosen = {} if prior is None else {"prior": prior_from_data(prior, bnfit.load)}
    merged = bnfit.merge(map(inputs.load_model, models), **chosen)
    bnfit.save(merged, output)
    outputs.print_model(merged)
    print(f"\nSaved to {output}.")
