"""What all commands have in common, read from the parser."""

import collections
import inspect
import subprocess
import sys

import pytest

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.common import options
from tests.cli.catalogue import BY_NAME, COMMANDS, parsers

each_command = pytest.mark.parametrize("command", COMMANDS, ids=str)


def options_of(name):
    actions = parsers()[name]._actions
    return {action.option_strings[-1]: action for action in actions if action.option_strings}


def test_the_catalogue_has_every_command():
    assert parsers().keys() == BY_NAME.keys()


def test_help_imports_nothing_heavy():
    code = (
        "import sys, fastmargin.cli\n"
        "try: fastmargin.cli.main(['train', '--help'])\n"
        "except SystemExit: print({'numpy', 'torch', 'xgboost', 'PIL'} & set(sys.modules))"
    )
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "--importance-network" in out
    assert out.endswith("set()\n")


@each_command
def test_a_command_has_the_options_of_its_kind(command):
    parser, own, verb = parsers()[command.name], options_of(command.name), command.name.split()[-1]
    assert parser.description in " ".join(parser.format_help().split()).replace("- ", "-")
    assert all(action.help for action in parser._actions)
    assert ("--json" in own) == (verb != "worker")
    assert ("--threads" in own) == (verb not in ("doctor", "pack"))
    assert ("--overwrite" in own) == ("--output" in own and verb != "watch")
    assert ("--device" in own) == ("--precision" in own)
    assert ("--cache" in own) == ("--no-cache" in own)
    assert "--seed" in own or not {"--folds", "--epochs"} & own.keys()
    assert "--model" in own or verb not in ("classify", "score", "explain", "detect", "predict")
    short = {name: action.option_strings[:-1] for name, action in own.items()}
    expected = {"--help": ["-h"], "--output": ["-o"], "--model": ["-m"]}
    assert short == {name: expected.get(name, []) for name in own}
    for name, action in own.items():
        assert action.dest == name[2:].replace("-", "_") or name == "--no-cache"


def test_one_name_has_one_spelling_and_one_meaning():
    meanings = collections.defaultdict(set)
    for command in parsers():
        for name, action in options_of(command).items():
            meanings[name].add((action.help, str(action.default), action.metavar))
    assert not [name for name in meanings if f"{name}s" in meanings and name != "--input"]
    shared = "json overwrite device precision engine threads seed ignore scheduler no-cache"
    assert [name for name in shared.split() if len(meanings[f"--{name}"]) != 1] == []


def test_the_choices_are_the_librarys():
    from fastmargin.engines import plan, torch_state

    assert set(options.ENGINES) == set(plan._ENGINES)
    assert set(options.PRECISIONS) == set(plan._PRECISIONS)
    assert options.MAX_THREADS == torch_state.MAX_THREADS


@pytest.mark.parametrize("pipeline", ["duv", "oct", "confocal"])
def test_the_help_states_the_librarys_folds(pipeline):
    default = inspect.signature(getattr(fm, pipeline).evaluate).parameters["folds"].default
    folds = options_of(f"{pipeline} evaluate".removeprefix("duv "))["--folds"]
    assert f"(default: {default})" in folds.help


@each_command
def test_no_number_may_be_nan_infinite_or_negative(command, tmp_path):
    parser, signed = parsers()[command.name], ("--noise-db", "--centre-mm")
    words = command.words(tmp_path, tmp_path)[len(command.name.split()) :]
    for name, action in options_of(command.name).items():
        if action.type not in (None, str) and name != "--output":
            count = action.nargs if isinstance(action.nargs, int) else 1
            for value in ["nan", "inf", "1e999", "", "two", *["-1"] * (name not in signed)]:
                with pytest.raises(common.UsageError, match=name):
                    parser.parse_args([*words, name, *[value] * count])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("her2 nuclei", "`fastmargin her2 nuclei --help`"),
        ("classify a.png --thread 2", "--thread 2; see `fastmargin classify --help`"),
        ("train a.csv", "required: -o"),
        ("oct train a.csv -o a.fmm --precision int8", "invalid choice"),
        ("her2 score a.png --threads 0", "from 1 to"),
        ("pack --output=", "must not be empty"),
    ],
)
def test_a_wrong_command_line_is_one_line_and_status_2(line, cause, here):
    ended = here(*line.split())
    ended.require_one_error(cause, status=2)
    assert (ended.out, ended.err.count("\n")) == ("", 1)
