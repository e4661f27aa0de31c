"""From words to keywords."""

import argparse
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

from fastmargin.errors import InputError

_OWN = (
    "run",
    "checks",
    "resumes",
    "needs_model",
    "output",
    "overwrite",
    "json",
    "table",
    "images",
    "ignore",
)


class UsageError(InputError):
    """The command line is wrong, whatever the files hold."""


class Parser(argparse.ArgumentParser):
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """A command refuses its own stray words, so that the error points to its own help."""
        arguments, stray = super().parse_known_args(args, namespace)
        if stray:
            self.error(f"unrecognized arguments: {' '.join(stray)}")
        return arguments, stray

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def add_commands(parser: argparse.ArgumentParser, *modules: ModuleType) -> None:
    """Each module is a command: its name, its docstring, `add_arguments` and `run`.

    One that only holds further commands has no `run`.
    """
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in modules:
        name, summary = module.__name__.rpartition(".")[2], module.__doc__
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.add_arguments(command)
        if hasattr(module, "run"):
            command.set_defaults(run=module.run)
            command.usage = _usage(command)


def _usage(command: argparse.ArgumentParser) -> str:
    """Only what must be given, since argparse's own repeats every option."""
    words = []
    for action in sorted(command._actions, key=lambda action: bool(action.option_strings)):
        shape = {"+": "{}...", "?": "[{}]"}.get(str(action.nargs), "{}")
        is_needed = action.dest == "model" and command.get_default("needs_model")
        if is_needed or action.required or not action.option_strings:
            words += [*action.option_strings[:1], shape.format(action.metavar)]
    return " ".join(["%(prog)s", *words, "[options]"])


def add_check(
    parser: argparse._ActionsContainer, check: Callable[[argparse.Namespace], object]
) -> None:
    """It runs before the command does, after those added earlier."""
    parser.set_defaults(checks=(*(parser.get_default("checks") or ()), check))


def number(kind: type, low: float = -math.inf, high: float = math.inf) -> Callable[[str], Any]:
    """An option's type: a finite int or float in this range."""
    wanted = "a whole number" if kind is int else "a number"
    if math.isfinite(low):
        wanted += f" from {low} to {high}" if math.isfinite(high) else f" of at least {low}"

    def parse(text: str) -> Any:
        try:
            if math.isfinite(value := kind(text)) and low <= value <= high:
                return value
        except (ValueError, OverflowError):
            pass
        raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}")

    return parse


def keywords(arguments: argparse.Namespace, *but: str) -> dict[str, Any]:
    """For the library: each option that has a value, other than the inputs and outputs."""
    return only(arguments, *(name for name in vars(arguments) if name not in (*_OWN, *but)))


def only(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of these options that the command has, and that have a value."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}
