from itertools import chain

from rich.table import Column, Table
from typer import Exit

from desnow._version import __version__
from desnow.commands import options
from desnow.commands.console import messages, results, write_json
from desnow.diagnosis import advice, find_gpus, try_backends, try_codecs


def command(json_file: options.JsonFile = None) -> None:
    """List the GPU and its driver, try each back end and codec, and say what to install for more speed."""
    gpus = find_gpus()
    with messages.status("Trying back ends and codecs"):
        trials = {trial.name: trial for trial in chain(try_backends(), try_codecs())}
    lines = advice(gpus, trials)

    table = Table("", "", Column(overflow="fold"), box=None, show_header=False, pad_edge=False)
    table.add_row("desnow", "", __version__)
    for detail in [f"{gpu.name}, {gpu.memory}, driver {gpu.driver}" for gpu in gpus] or ["no NVIDIA driver or card"]:
        table.add_row("GPU", "yes" if gpus else "no", detail)
    for trial in trials.values():
        table.add_row(trial.name, "yes" if trial.works else "no", trial.detail)
    results.print(table)
    results.print("", *lines or ["Nothing more to install."], sep="\n", soft_wrap=True)
    if json_file:
        found = {"gpus": [gpu._asdict() for gpu in gpus], "trials": [trial._asdict() for trial in trials.values()]}
        write_json(json_file, found | {"advice": lines})
    if not trials["openvino"].works or not trials["libx264"].works:
        raise Exit(1)
