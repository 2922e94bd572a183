"""`load` and `save`, which choose the format by the file's ending."""

from importlib import import_module
from pathlib import Path
from typing import Any

from bnfit.errors import BnfitError, listing
from bnfit.model.model import Model
from bnfit.network.dynamic import network_from_text
from bnfit.network.static import Network
from bnfit.records.sources.decoding import decode
from bnfit.utils.files import AnyPath, extension, read_bytes, require_writable, write_bytes
from bnfit.utils.parsing import MAX_FILE_BYTES

_MAX_JSON_BYTES = 2**32  # enough for the most cells that a model may have

# Each module has `parse`, and if it can be written `render`. Other tools' formats give and take
# a list of `description.Node`, and have a `CAPABILITIES` that says what they hold.
_WRITABLE = {
    ".json": "model_json",
    ".bif": "bif",
    ".xml": "xmlbif",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".xdsl": "xdsl",
    ".net": "net",
    ".dne": "dne",
    ".dnet": "dne",
}
_MODULES = _WRITABLE | {".toml": "network_toml", ".uai": "uai", ".dsc": "dsc", ".oobn": "net"}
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
    if ending not in (endings := (*_MODULES, *_GRAPHS)):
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
    module = _module(_MODULES[ending])
    if ending in (".json", ".toml"):
        return module.parse(text, load_nearby)
    return _module("to_model").build(module.parse(text), f"{path}: ")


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
    module, held = _module(_WRITABLE[extension(path)]), model
    if capabilities := getattr(module, "CAPABILITIES", None):
        capabilities = getattr(module, "PLAIN", capabilities) if plain else capabilities
        held = _module("from_model").describe(model, capabilities)
    content = module.render(held).encode()
    if len(content) > (most := _most_bytes(path)):
        raise BnfitError(f"{path} would be over the limit of {most:,} bytes. Save it as .json.")
    write_bytes(path, content)


def require_savable(path: Path) -> None:
    if extension(path) not in _WRITABLE:
        endings = listing(_WRITABLE, 20)
        raise BnfitError(f"Cannot save a model as {path}. It must end in {endings}.")
    require_writable(path)


def _most_bytes(path: Path) -> int:
    return _MAX_JSON_BYTES if extension(path) == ".json" else MAX_FILE_BYTES


def _module(name: str) -> Any:
    """Each is imported on first use, since its grammar takes time to build."""
    folder = "native" if name in ("model_json", "network_toml") else "interchange"
    return import_module(f"bnfit.formats.{folder}.{name}")
