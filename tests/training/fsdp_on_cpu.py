"""The command line, with accelerate made to use FSDP on CPUs, which it offers only on GPUs."""

from accelerate.state import AcceleratorState, PartialState
from accelerate.utils import DistributedType

from bfrffusion.cli import main

initialise = AcceleratorState.__init__


def initialise_with_fsdp(self, *arguments, fsdp_plugin=None, **options):
    initialise(self, *arguments, **options)
    if fsdp_plugin:
        self.distributed_type = PartialState().distributed_type = DistributedType.FSDP
        self.fsdp_plugin = fsdp_plugin
        if self.mixed_precision != "no":
            fsdp_plugin.set_mixed_precision(self.mixed_precision)


AcceleratorState.__init__ = initialise_with_fsdp
main()
