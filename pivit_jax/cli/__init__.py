"""The `pivit` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`.

Those modules import the library only inside `run`, which keeps `--help` instant.
"""

import argparse
import gc
import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

from pivit_jax.cli.allocator import restart_with_huge_pages
from pivit_jax.cli.options import split_settings
from pivit_jax.errors import UserError

COMMANDS = {
    "demo": "run the whole pipeline on generated data",
    "inspect": "show what the readers see in a video or skeleton file",
    "poses": "estimate 2D and 3D joints for videos",
    "prepare": "turn raw files into a data set",
    "configs": "list the shipped configs, or show one",
    "train": "train a model, or resume its run",
    "evaluate": "score models on a data set",
    "predict": "name the action in videos or skeleton files",
    "import": "make a model from the authors' or Hugging Face's weights",
    "export": "write a model that runs without this library",
    "report": "write a page of pictures about runs",
    "study": "run one of the papers' experiments",
    "bench": "time this library beside PyTorch",
    "analyze": "show what XLA makes of a config's step",
}
USER_MISTAKE, INTERRUPTED = 2, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see `{self.prog} --help`)")


def program() -> int:
    """The `pivit` executable. Unlike `main`, it owns its process."""
    restart_with_huge_pages()
    gc.set_threshold(50_000)  # imports and tracing make millions of objects, and hardly any garbage
    return main(sys.argv[1:])


def main(argv: Sequence[str]) -> int:
    parser = _Parser(prog="pivit", description="Recognise human actions from video and pose.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    try:
        words, settings = split_settings(argv)
        for name, summary in COMMANDS.items():
            command = commands.add_parser(
                name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
            )
            if name in words[:1]:
                module = importlib.import_module(f"{__name__}.{'import_' if name == 'import' else name}")
                module.add_arguments(command)
                command.set_defaults(run=module.run)
        args = parser.parse_args(words)
        if settings and not hasattr(args, "settings"):
            raise UserError(f"`pivit {args.command}` takes no --config options")
        args.settings = settings
        args.run(args)
    except (UserError, OSError) as error:
        print(f"pivit: {error}", file=sys.stderr)
        return USER_MISTAKE
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
