"""Whatever a network file holds, loading it gives a network or a `BnfitError`, and soon."""

import gzip
import random
import re
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import bnfit
from bnfit import BnfitError
from bnfit.formats import files as format_files
from tests import files
from tests.conftest import ROOT
from tests.files import SAMPLES, load_changed, load_text

SOURCES = [
    *SAMPLES.items(),
    *(("xdsl", text) for text in (files.NOISY_XDSL, files.DYNAMIC_XDSL, files.GAUSSIAN_XDSL)),
    ("net", files.GAUSSIAN_NET),
    ("dot", 'digraph g { edge [dir=back]; 1 [label="a", pos="1,2"]; subgraph s { 1 2 } -> 3 }'),
    ("txt", 'dag { u [latent,pos="1,2"] u -> { a b } a <-> b }'),
    ("txt", "[a][b|a][c|a:b]"),
]
INSERTS = [*'{}()[]<>";,|=#%\\\n\0é', "", "-1", "0", "1e999", "nan", "9" * 30, "9" * 5_000, "/*"]


def mutated(text, rng):
    tokens = re.findall(r"[\w.]+|\W", text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, span = rng.randrange(len(tokens) + 1), rng.choice([0, 1, 1, 1, 8, 30])
        copied = tokens[(start := rng.randrange(len(tokens) + 1)) : start + max(span, 1)]
        tokens[at : at + span] = rng.choice([[], copied, copied, [rng.choice(INSERTS)]])
    return "".join(tokens)


def load_mutants(folder, sources, each, seed=0):
    """How many loaded with usable numbers, and how many were refused."""
    rng, usable, refused = random.Random(seed), 0, 0
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", bnfit.ConversionWarning)
    for ending, text in sources:
        for _ in range(each):
            try:
                loaded = load_text(folder, f"mutant.{ending}", mutated(text, rng))
                if isinstance(loaded, bnfit.Model):
                    for written in "json", rng.choice(files.WRITTEN):
                        bnfit.save(loaded, folder / f"again.{written}")
                usable += 1
            except BnfitError:
                refused += 1
    return usable, refused


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_mutated_files_under_caps_on_time_and_memory(tmp_path):
    script = f"""
import re, resource
from tests.formats.test_damaged_networks import *
folder = Path({str(tmp_path)!r})
load_mutants(folder, SOURCES, 3)
held = 1024 * int(re.search(r"VmSize:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
resource.setrlimit(resource.RLIMIT_AS, (held + 2**29,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
print(*load_mutants(folder, SOURCES, 200))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    usable, refused = map(int, done.stdout.split())
    assert (usable > 200, refused > 1_000) == (True, True)


@pytest.mark.parametrize(
    "doctype",
    [
        '<!DOCTYPE BIF [<!ENTITY e "n"><!ENTITY f "&e;&e;">]>',
        '<!DOCTYPE BIF [<!ENTITY e SYSTEM "{path}">]>',
        '<!DOCTYPE BIF SYSTEM "{path}">',
    ],
)
def test_xml_entities_are_neither_expanded_nor_fetched(tmp_path, doctype):
    (path := tmp_path / "entities.dtd").write_text('<!ENTITY e "n">')
    text = files.XMLBIF.replace("<BIF", doctype.format(path=path.as_uri()) + "<BIF")
    with pytest.raises(BnfitError, match="XML entity 'e'"):
        load_changed(tmp_path, "xml", ">n<", ">&e;<", text)


def wide_bif(parents, children):
    names = [f"p{at}" for at in range(parents)], [f"c{at}" for at in range(children)]
    lines = [f"variable {at} {{ type discrete [ 2 ] {{ n, y }}; }}" for at in names[0] + names[1]]
    for members in [[at] for at in names[0]] + [[at, *names[0]] for at in names[1]]:
        lines.append(f"probability ( {' '.join(members)} ) {{ default 0.5 0.5; }}")
    return "\n".join(lines)


MANY = " ".join(f"x{at}" for at in range(1_001))
PAST_LIMITS = {
    "deep.dot": ("digraph " + "{" * 101 + "}" * 101, "100 levels of nesting"),
    "deep.dne": ("bnet x {" * 101 + "};" * 101, "100 levels of nesting"),
    "deep.xml": ("<BIF>" * 101, "100 levels of nesting"),
    "many.net": ("node x {}" * 100_001, "100,000 nodes"),
    "many.xml": ("<BIF>" + "<VARIABLE/>" * 100_001, "100,000 nodes"),
    "many.uai": ("BAYES 999999999999", "100,000 nodes"),
    "states.uai": ("BAYES 1 999999999", "32,767 states"),
    "states.dne": (
        "bnet x {" + "".join(f"node n{at} {{ numstates = 30000; }};" for at in range(999)) + "};",
        "2,000,000 states",
    ),
    "edges.dot": (f"dag {{ {{{MANY}}} -> {{{MANY.upper()}}} }}", "1,000,000 edges"),
    "edges.txt": (
        f"{MANY.replace(' ', ',')} -> {MANY.upper().replace(' ', ',')}",
        "1,000,000 edges",
    ),
    "table.bif": (wide_bif(40, 1), "'c0'.*67,108,864 cells"),
    "tables.bif": (wide_bif(24, 100), "together.*67,108,864"),
}


@pytest.mark.parametrize("name", PAST_LIMITS)
def test_limits(tmp_path, name):
    with pytest.raises(BnfitError, match=PAST_LIMITS[name][1]):
        load_text(tmp_path, name, PAST_LIMITS[name][0])


def test_the_limit_on_size_holds_for_what_is_unzipped(tmp_path, monkeypatch):
    monkeypatch.setattr(format_files, "MAX_FILE_BYTES", 10_000)
    content = files.BIF.encode() + b" " * 10_000
    for name, stored in ("x.bif", content), ("x.bif.gz", gzip.compress(content)):
        Path(tmp_path, name).write_bytes(stored)
        with pytest.raises(BnfitError, match="more than 10,000 bytes"):
            bnfit.load(tmp_path / name)
