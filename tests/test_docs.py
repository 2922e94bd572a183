"""Every example in the README, the manual and the docstrings runs."""

import ast
import doctest
import inspect
import pkgutil
import re
import shlex
import shutil
import sys

import pytest

import bnfit
from bnfit.cli import main
from tests.conftest import ROOT

REFERENCE = ROOT / "docs" / "reference.md"


@pytest.fixture
def beside_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def docstring_examples(package):
    """A doctest with an empty namespace for each docstring that has examples.

    They are found in the source, since `doctest.DocTestFinder` passes over the docstrings of
    attributes and of whatever a decorator hides.
    """
    parser = doctest.DocTestParser()
    for path in sorted(package.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            match node:
                case ast.Expr(ast.Constant(str(text))) if ">>>" in text:
                    name = f"{path.relative_to(package).as_posix()}:{node.lineno}"
                    yield parser.get_doctest(text, {}, name, str(path), node.lineno - 1)


def failures_of(example):
    report = []
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    doctest.DocTestRunner(verbose=False, optionflags=flags).run(example, out=report.append)
    return "".join(report)


@pytest.mark.usefixtures("beside_examples")
@pytest.mark.parametrize(
    "example", list(docstring_examples(ROOT / "src" / "bnfit")), ids=lambda each: each.name
)
def test_docstring_examples_run(example):
    if report := failures_of(example):
        pytest.fail(report, pytrace=False)


@pytest.mark.usefixtures("beside_examples")
def test_a_wrong_docstring_example_is_caught(tmp_path):
    (tmp_path / "scratch.py").write_text(
        '''
def right():
    """
    >>> import bnfit
    >>> bnfit.load("examples/commute.toml").parents("jam")
    ('storm',   ...)
    """

def wrong():
    """
    >>> 1 + 1
    3
    """

def lacks_its_import():
    """
    >>> bnfit.fit
    <function ...>
    """
'''
    )
    examples = docstring_examples(tmp_path)
    failed = {each.name: bool(failures_of(each)) for each in examples}
    assert failed == {"scratch.py:3": False, "scratch.py:10": True, "scratch.py:16": True}


@pytest.mark.usefixtures("beside_examples")
@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    text, names = page.read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            (tmp_path / "network.toml").write_text(code)
            assert isinstance(bnfit.load("network.toml"), bnfit.Network)
        for line in re.findall(r"^bnfit .*", code, re.MULTILINE) if language == "sh" else ():
            monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
            with pytest.raises(SystemExit) as stopped:
                main()
            assert stopped.value.code == 0, line
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_the_reference_lists_every_public_name():
    text = REFERENCE.read_text(encoding="utf-8")
    assert [name for name in bnfit.__all__ if not re.search(rf"`{name}[(`]", text)] == []
    assert [name for name in bnfit.__all__ if f"::: bnfit.{name}\n" not in text] == []


def test_the_members_that_the_reference_names_exist():
    """The site leaves out a member that has been renamed, without a warning."""
    text = REFERENCE.read_text(encoding="utf-8")
    for path, members in re.findall(r"^::: (\S+)\n.*members: \[(.*)\]", text, re.MULTILINE):
        owner = pkgutil.resolve_name(path)
        bases = [each for each in getattr(owner, "__mro__", ()) if "bnfit" in each.__module__]
        source = "".join(map(inspect.getsource, bases))
        known = {*dir(owner), *re.findall(r"(?:self\.|^    )(\w+)[:, ]", source, re.MULTILINE)}
        assert set(members.split(", ")) <= known, path


def test_the_two_public_modules_need_no_import_of_their_own():
    for name in "plot", "sklearn":
        assert bnfit.__getattr__(name).__name__ == f"bnfit.{name}"


def documented():
    """Each function, class and method that the reference shows."""
    text = REFERENCE.read_text(encoding="utf-8")
    for path, options in re.findall(r"^::: (\S+)\n(?: +options: (.*))?", text, re.MULTILINE):
        owner = pkgutil.resolve_name(path)
        listed = re.search(r"members: (?:\[(.*)\]|false)", options)
        own = [name for name in getattr(owner, "__all__", vars(owner)) if name[0] != "_"]
        names = (listed[1] or "").split(", ") if listed else own
        members = (getattr(owner, name, None) for name in names)
        for each in (owner, *members):
            is_callable = inspect.isroutine(each) or inspect.isclass(each)
            if is_callable and (each.__module__ or "").startswith("bnfit"):
                yield each


@pytest.mark.parametrize("public", list(documented()), ids=lambda each: each.__qualname__)
def test_a_docstring_has_the_arguments_the_result_and_an_example(public):
    text = inspect.getdoc(public) or ""
    if "." not in public.__qualname__:
        assert ">>>" in text
    if inspect.isroutine(public):
        signature = inspect.signature(public)
        assert [at for at in signature.parameters if at != "self" and f"{at}:" not in text] == []
        assert "Returns:" in text or signature.return_annotation is None
