import argparse

from pivit_jax.cli.options import accept_settings
from pivit_jax.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="without one, the studies are listed")
    parser.add_argument("--data", help="a prepared data set")
    parser.add_argument("--workdir", help="for the runs and tables; studies in one folder share their runs")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="runs for each row (3)")
    parser.add_argument("--split", default="test", help="test (the default) or validation")
    parser.add_argument(
        "--base",
        action="append",
        default=[],
        metavar="[ROLE=]CONFIG",
        help="the config that rows start from: by default of the study's main model, else of the role "
        "video, hyperformer, binary, invariant or two_stream",
    )
    parser.add_argument("--teacher", metavar="MODEL", help="a trained model in place of the Hyperformer")
    accept_settings(parser, "epochs=2")


def run(args: argparse.Namespace) -> None:
    from pivit_jax.analysis.studies import STUDIES

    if args.name is None:
        print("\n".join(f"{name:22}{study.title}" for name, study in STUDIES.items()))
        return
    if not (args.data and args.workdir):
        raise UserError("a study needs --data and --workdir (see `pivit study --help`)")

    from pivit_jax.analysis.studies.study import study

    bases = {role: config for role, _, config in (base.rpartition("=") for base in args.base)}
    options = {"seeds": args.seeds, "split": args.split, "teacher": args.teacher}
    if table := study(args.name, args.data, args.workdir, bases=bases, settings=args.settings, **options):
        print(table.markdown(), end="")
