"""Brings types, ranks and bindings within what the target release and its back ends take."""
