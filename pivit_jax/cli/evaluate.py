import argparse
import json
from typing import Any

from pivit_jax.cli.options import accept_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models", nargs="+", metavar="MODEL", help="runs or imported models; several are fused"
    )
    parser.add_argument("--data", required=True, help="a prepared data set")
    parser.add_argument("--split", default="test", help="test (the default), validation, train or trainval")
    parser.add_argument(
        "--protocol", default="", help="by default the one that the first model was trained under"
    )
    parser.add_argument(
        "--weights",
        type=float,
        nargs="+",
        metavar="W",
        help="one for each model; by default they are fitted on the validation split",
    )
    parser.add_argument("--top-k", type=int, default=5, metavar="K")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    accept_settings(parser, "video.test_crops=3")


def run(args: argparse.Namespace) -> None:
    from pivit_jax.inference.evaluate import evaluate

    result = evaluate(
        args.models, args.data, args.split, args.protocol, args.top_k, args.settings, args.weights
    )
    print(json.dumps(result) if args.json else describe(result, args.top_k))


def describe(result: dict[str, Any], top_k: int) -> str:
    lines = [f"{accuracy:6.1f}%  {name}" for name, accuracy in result["per_class"].items()]
    lines.append(
        f"{result['samples']} {result['split']} samples of {result['protocol']}: "
        f"top-1 {result['top1']:.1f}%, top-{top_k} {result[f'top{top_k}']:.1f}%, "
        f"mean class accuracy {result['mean_class_accuracy']:.1f}%"
    )
    if unique := result.get("without_duplicates"):
        lines.append(
            f"the {unique['samples']} that are in no other split: top-1 {unique['top1']:.1f}%, "
            f"mean class accuracy {unique['mean_class_accuracy']:.1f}%"
        )
    if "weights" in result:
        lines.append(f"the models' weights: {', '.join(f'{weight:.2f}' for weight in result['weights'])}")
    if result["without_input"]:
        lines.append(f"{result['without_input']} samples lack the model's input and count as misses")
    return "\n".join(lines)
