"""The library's advice names Python arguments. On the command line the same things are options."""

import ast
import json
import re
import shlex
import sys
from collections.abc import Callable
from functools import cache

_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
_WORD_START, _WORD_END = r"(?<![^\s(])", r"(?=[\s,;:)]|\.(?:\s|\Z)|\Z)"


def _word(quoted: str, rest: str = "") -> str:
    return shlex.quote(ast.literal_eval(quoted) + rest)


def _option(name: str, value: str | None) -> str:
    option = f"--{name.replace('_', '-')}"
    if option not in _commands_by_option():
        return f"{name}={value or ''}"
    if value is None or value == "True" or name == "approximate":  # which is a flag here
        return option
    return f"{option} {value.lower() if value.isalnum() else _word(value)}"


_SPELLINGS: dict[str, str | Callable[..., str]] = {
    rf"nodes=\{{({_QUOTED}): Latent\(k\)\}}": lambda node: f"--latent {_word(node, '=K')}",
    rf"nodes=\{{({_QUOTED}): \[\.\.\.\]\}}": lambda node: f"--states {_word(node, '=A,B,...')}",
    rf"nodes=\{{({_QUOTED}): (\w+)\((\d*)\)\}}": lambda node, family, bins: (
        f"--family {_word(node, f'={family.lower()}:{bins}'.rstrip(':'))}"
    ),
    rf"latent=\[({_QUOTED})\]": lambda node: f"--latent {_word(node)}",
    rf"absent=\{{({_QUOTED}): state\}}": lambda node: (
        f'absent = {{ {json.dumps(ast.literal_eval(node), ensure_ascii=False)} = "STATE" }} in a '
        "TOML file,"
    ),
    rf"tie_rows=({_QUOTED})": lambda ties: f"tie_rows = {ties} in a TOML file",
    r"as Latent\(k\), with k": "as --latent NODE=K, with K",
    r"or use NoisyMax\(states\)": "or make it a noisy-max with --family and --states",
    r"NoisyOr, NoisyMax": "--family NODE=noisy-or",
    r"(?:prior=)?Expert\(model, strength\)": "--expert MODEL --strength N",
    r"frozen or an Expert prior": "--frozen or --expert",
    r"an Expert prior": "an --expert",
    r"BDeu\(ess\)": "bdeu:ESS",
    r"give a start model": "give a --start model",
    r"the intervals of posterior\(model, data\)": "the intervals of 'bnfit show MODEL --data FILE'",
    r"--data FILE \(or data=\)": "--data FILE",
    r"'a -> b', or nodes=": "'a -> b'",
    r"Its own rows are in \.compact, or with compact=True; and a \.json file holds them": (
        "A .json file holds its own rows"
    ),
    r"DynamicNetwork": "dynamic network",
    r"max_iter": "--max-iter",
    rf"([a-z_]+)=({_QUOTED}|True|None|[0-9]+)?": _option,
}
# Whatever else is in quotes is the user's own text.
_PHRASE = re.compile(rf"{_WORD_START}(?:(?P<advice>{'|'.join(_SPELLINGS)}){_WORD_END}|{_QUOTED})")


def in_options(message: str) -> str:
    """If the running command lacks an option that the advice names, it also says where that is."""
    named: list[str] = []

    def respelled(phrase: re.Match[str]) -> str:
        for pattern, spelling in _SPELLINGS.items() if phrase["advice"] else ():
            if found := re.fullmatch(pattern, phrase[0]):
                text = spelling if isinstance(spelling, str) else spelling(*found.groups())
                named.extend(re.findall(r"--[a-z-]+", re.sub(_QUOTED, "", text)))
                return text
        return phrase[0]

    message = _PHRASE.sub(respelled, message)
    command = next((word for word in sys.argv[1:] if not word.startswith("-")), None)
    remote: dict[str, list[str]] = {}
    for option in dict.fromkeys(named):
        if (commands := _commands_by_option().get(option)) and command not in commands:
            remote.setdefault(commands[0], []).append(option)
    return message + "".join(
        f" Give {' or '.join(options)} to 'bnfit {other}'." for other, options in remote.items()
    )


@cache
def _commands_by_option() -> dict[str, list[str]]:
    from typer.main import get_group

    from bnfit.cli.commands import app

    found: dict[str, list[str]] = {}
    for name, command in get_group(app).commands.items():
        for option in (option for parameter in command.params for option in parameter.opts):
            found.setdefault(option, []).append(name)
    return found
