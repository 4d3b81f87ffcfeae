"""`bfrffusion models`."""

from bfrffusion.cli.console import print_table
from bfrffusion.downloads import BundledFile
from bfrffusion.models.registry import REGISTRY, Network


def models() -> None:
    """List every network: its size, its terms, and whether it is on this machine."""
    rows = [[[cell] for cell in _row(network)] for network in REGISTRY.values()]
    print_table("Networks", ["Name", "Used for", "Terms", "On this machine", "MB"], rows, labels=4)


def _row(network: Network) -> list[str]:
    source, megabytes = network.source, network.megabytes
    if source is None:
        state = "bring your own file"
    elif path := source.on_disk():
        state = "yes, bundled" if isinstance(source, BundledFile) else "yes"
        megabytes = megabytes or round(path.stat().st_size / 1e6)
    else:
        state = "no; downloads when needed"
    return [network.name, network.purpose, network.terms, state, f"{megabytes or '-'}"]
