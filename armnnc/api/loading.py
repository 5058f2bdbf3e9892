"""The network in a file that should be a .armnn file."""

from armnnc.errors import InvalidModelError, NetworkError
from armnnc.files import InputFile
from armnnc.network import Network
from armnnc.parsers.formats import format_of
from armnnc.serializer.reader import read_network


def unchecked_network_in(file: InputFile) -> Network:
    """For verification, which blames a layer whose shapes do not fit."""
    if format_of(file) != "armnn":
        raise InvalidModelError(f"{file.name} is a source model, not a .armnn file; convert it first")
    return read_network(file.content, file.name)


def network_in(file: InputFile) -> Network:
    network = unchecked_network_in(file)
    try:
        network.validate()
    except NetworkError as error:
        raise InvalidModelError(f"{file.name} is damaged: {error}") from error
    return network
