import argparse

from pivit_jax.cli.options import accept_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a name that `pivit configs` lists, or a Python file")
    parser.add_argument("--data", required=True, help="a prepared data set")
    parser.add_argument("--workdir", required=True, help="the run's folder; an unfinished run resumes")
    parser.add_argument(
        "--init",
        metavar="WEIGHTS",
        help="start from a run, a weights file or folder, or a Hugging Face name, and take its architecture; "
        "'' starts from scratch",
    )
    parser.add_argument(
        "--teacher", metavar="MODEL", help="the skeleton model, or folder of .h5 features, for 3D-SIM"
    )
    hosts = parser.add_argument_group(
        "several hosts", "Found without these on Cloud TPU and under Slurm's srun."
    )
    hosts.add_argument("--coordinator", metavar="ADDRESS:PORT", help="where host 0 listens")
    hosts.add_argument("--hosts", type=int, metavar="N", help="how many processes there are")
    hosts.add_argument("--host-id", type=int, metavar="I", help="this process's number, from 0")
    accept_settings(parser, "optimizer.learning_rate=1e-3")


def run(args: argparse.Namespace) -> None:
    from pivit_jax.config import load_config
    from pivit_jax.tasks.loading import take_settings
    from pivit_jax.training.cluster import join_cluster
    from pivit_jax.training.run import train

    join_cluster(args.coordinator, args.hosts, args.host_id)
    flags = {key: value for key in ("init", "teacher") if (value := getattr(args, key)) is not None}
    train(take_settings(load_config(args.config), args.settings | flags), args.data, args.workdir)
