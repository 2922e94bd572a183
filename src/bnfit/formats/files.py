"""`load` and `save`, which choose the format by the file's ending."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

from bnfit.errors import BnfitError, listing
from bnfit.formats.native import network_toml
from bnfit.model.document import from_document, to_document
from bnfit.model.model import Model
from bnfit.network.dynamic import network_from_text
from bnfit.network.static import Network
from bnfit.records.sources.decoding import decode
from bnfit.utils.files import AnyPath, extension, read_bytes, require_writable, write_bytes
from bnfit.utils.parsing import MAX_FILE_BYTES

_MAX_JSON_BYTES = 2**32  # enough for the most cells that a model may have

# Other tools' formats. Each module has `parse`, which gives a list of `description.Node`. If it
# can be written, it has `render`, which takes one, and a `CAPABILITIES` that says what it holds.
_EXPORTED = {
    ".bif": "bif",
    ".xml": "xmlbif",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".xdsl": "xdsl",
    ".net": "net",
    ".dne": "dne",
    ".dnet": "dne",
}
_IMPORTED = {".uai": "uai", ".dsc": "dsc", ".oobn": "net"}
_MODULES, _WRITABLE = _EXPORTED | _IMPORTED, (".json", *_EXPORTED)
_GRAPHS = ".dot", ".gv", ".dag", ".dagitty", ".txt"
_XML_ROOTS = {"bif": "xmlbif", "smile": "xdsl"}
_RESAVE = {".neta": "Netica as .dne", ".hkb": "Hugin as .net", ".dsl": "GeNIe as .xdsl"}


def load(path: AnyPath) -> Model | Network:
    """Read a model or a network from a file, in the format that its extension names.

    Args:
        path: A .json model, a .toml network, a BIF, XMLBIF, XDSL, NET, DNE, UAI or DSC file, or
            DAGitty or DOT text. Any of them may be gzipped.

    Returns:
        A `Model`, or a `Network` if the file has a graph and no parameters.

    Examples:
        >>> import bnfit
        >>> bnfit.load("examples/commute.toml").parents("jam")
        ('storm', 'roadwork')
    """
    return load_listing_files(path, [])


def load_listing_files(path: AnyPath, opened: list[Path]) -> Model | Network:
    """Adds to `opened` every file that it reads: a TOML file may name an expert's."""
    opened.append(path := Path(path).expanduser())
    if (ending := extension(path)) in _RESAVE:
        raise BnfitError(f"bnfit does not read {ending} files. Save it from {_RESAVE[ending]}.")
    if ending not in (endings := (*_WRITABLE, ".toml", *_IMPORTED, *_GRAPHS)):
        raise BnfitError(
            f"Cannot tell the format of {path}. It must end in {listing(endings, 20)}."
        )
    content = read_bytes(path, _most_bytes(path))
    if not content.strip():
        raise BnfitError(f"{path} is empty.")
    # Weka saves XMLBIF as .bif. XML names its own encoding.
    is_xml = _MODULES.get(ending) in _XML_ROOTS.values() or (
        ending == ".bif" and content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
    )
    text = "" if is_xml else content.decode() if content.isascii() else decode(content, path)
    try:
        return _from_xml(content, path) if is_xml else _from_text(text, path, opened)
    except BnfitError as error:
        raise BnfitError(f"{path}: {error}") from None


def _from_xml(content: bytes, path: Path) -> Model | Network:
    root = _module("xml_tree").read_tree(content)
    if root.tag not in _XML_ROOTS:
        raise BnfitError(f"This XML begins with <{root.tag}>, so it is neither XMLBIF nor XDSL.")
    return _module("to_model").build(_module(_XML_ROOTS[root.tag]).parse(root), f"{path}: ")


def _from_text(text: str, path: Path, opened: list[Path]) -> Model | Network:
    def load_nearby(name: str) -> Any:
        if extension(Path(name)) == ".toml":
            raise BnfitError(f"{name} holds no parameters, so it cannot be an expert's model.")
        return load_listing_files(path.parent / name, opened)

    if (ending := extension(path)) in _GRAPHS:
        if not (graph := network_from_text(text)).edges:
            raise BnfitError("It has no edge in DAGitty or DOT text, arrows or a model string.")
        return graph
    if ending == ".toml":
        return network_toml.parse(text, load_nearby)
    if ending == ".json":
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise BnfitError(f"This is not whole, valid JSON: {error}.") from None
        return Model(from_document(document))
    return _module("to_model").build(_module(_MODULES[ending]).parse(text), f"{path}: ")


def save(model: Model, path: AnyPath, *, plain: bool = False) -> None:
    """Write a model to a file, in the format that its extension names.

    The write is atomic: the path holds the old file or the whole new one. Only .json keeps the
    model's sufficient statistics, prior and trace.

    Args:
        model: The model to save.
        path: Ends in .json, .bif, .xml (XMLBIF), .xdsl, .net or .dne. Add .gz for gzip.
        plain: For .net, keep to the part of Hugin's language that pgmpy and pyAgrum read.

    Examples:
        >>> import bnfit
        >>> model = bnfit.fit("a -> b", {"a": [*"xxxy"], "b": [*"uvvv"]}, prior=None)
        >>> bnfit.save(model, "model.bif")
        >>> bnfit.load("model.bif")["a"].probs.tolist()
        [0.75, 0.25]
    """
    if not isinstance(model, Model):
        raise BnfitError(f"save takes a Model and then a path, not a {type(model).__name__}.")
    path = Path(path).expanduser()
    require_savable(path)
    if extension(path) == ".json":
        parts = (f' "{key}": {_dumps(part)}' for key, part in to_document(model.state).items())
        content = ("{\n" + ",\n".join(parts) + "\n}\n").encode()
    else:
        module = _module(_MODULES[extension(path)])
        holds = getattr(module, "PLAIN", module.CAPABILITIES) if plain else module.CAPABILITIES
        content = module.render(_module("from_model").describe(model, holds)).encode()
    if len(content) > (most := _most_bytes(path)):
        raise BnfitError(f"{path} would be over the limit of {most:,} bytes. Save it as .json.")
    write_bytes(path, content)


def _dumps(value: Any) -> str:
    """One line for each node and table. Python writes the shortest text that gives a float back."""
    if isinstance(value, list):
        return "[\n  " + ",\n  ".join(map(_dumps, value)) + "\n ]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def require_savable(path: Path) -> None:
    if extension(path) not in _WRITABLE:
        endings = listing(_WRITABLE, 20)
        raise BnfitError(f"Cannot save a model as {path}. It must end in {endings}.")
    require_writable(path)


def _most_bytes(path: Path) -> int:
    return _MAX_JSON_BYTES if extension(path) == ".json" else MAX_FILE_BYTES


def _module(name: str) -> Any:
    """Each is imported on first use, since its grammar takes time to build."""
    return import_module(f"bnfit.formats.interchange.{name}")
