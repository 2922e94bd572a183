"""bnfit's own model file: `model.document` as JSON."""

import json
from typing import Any

from bnfit.errors import BnfitError
from bnfit.model.document import from_document, to_document
from bnfit.model.model import Model


def render(model: Model) -> str:
    """One line for each node and table. Python writes the shortest text that gives a float back."""
    parts = (f' "{key}": {_dumps(part)}' for key, part in to_document(model.state).items())
    return "{\n" + ",\n".join(parts) + "\n}\n"


def _dumps(value: Any) -> str:
    if isinstance(value, list):
        return "[\n  " + ",\n  ".join(map(_dumps, value)) + "\n ]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def parse(text: str, _: object = None) -> Model:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BnfitError(f"This is not whole, valid JSON: {error}.") from None
    return Model(from_document(document))
