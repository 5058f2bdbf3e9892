"""Which releases of Arm NN a stored file is for. An older one fails with an obscure message, or misreads it."""

from armnnc.network import Network
from armnnc.platforms import DEFAULT_RELEASE, OLDEST_RELEASE, RELEASES
from armnnc.serializer.decoder import Decoder
from armnnc.target.releases import missing_in


def is_too_new(release: str, network: Network, content: memoryview) -> bool:
    if any(missing_in(release, layer.descriptor, [value.info for value in layer.outputs]) for layer in network.layers):
        return True
    return release == OLDEST_RELEASE and bool(Decoder(content).read().schemes.constants_as_inputs)


def oldest_release(network: Network, content: memoryview) -> str:
    """The `--target` that the file could have been made for."""
    loading = (each for each in (OLDEST_RELEASE, DEFAULT_RELEASE) if not is_too_new(each, network, content))
    return next(loading, RELEASES[-1])
