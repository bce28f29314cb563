import argparse

from pivit_jax.cli.options import accept_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="later ones are compared with the first")
    parser.add_argument("--out", required=True, metavar="FILE", help="the HTML page")
    parser.add_argument("--data", help="by default the data set that each run was trained on")
    parser.add_argument("--split", default="test", help="test (the default), validation, train or trainval")
    accept_settings(parser, "video.test_crops=1")


def run(args: argparse.Namespace) -> None:
    from pivit_jax.analysis.report import report

    report(args.runs, args.out, args.data, args.split, args.settings)
    print(args.out)
