"""How much a server holds, and which adapters it serves, from wherever its engine's table says to look."""

import re
from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any

from ..records import Traits
from ..setups.table import Engine, SizePlace, alternatives
from .address import Server

Models = Sequence[Mapping[str, Any]]  # the entries of /v1/models


def read_traits(server: Server, engine: Engine, models: Models, setup_text: str) -> Traits:
    def size(places: Iterable[SizePlace]) -> int | None:
        return next(filter(None, (_size_at(place, server, engine, setup_text) for place in places)), None)

    listed = [model.get("max_model_len") for model in models if not model.get("parent")]
    context = min((length for length in listed if isinstance(length, int) and length > 0), default=None)
    flags = [SizePlace(settings=[name]) for name in engine.context]
    return Traits(
        context=context or size([*engine.context_at, *flags]),
        cache=size(engine.cache_at),
        adapters=adapters_among(models, engine),
    )


def adapters_among(models: Models, engine: Engine) -> tuple[str, ...]:
    adapters = [model for model in models if model.get("parent")]
    return tuple(engine.adapter_name.format(id=model.get("id"), parent=model["parent"]) for model in adapters)


def text_at(server: Server, paths: str | list[str]) -> str:
    """The answer at the first of the paths that the server has, or nothing."""
    responses = (server.call(path, timeout=30) for path in alternatives(paths))
    return next((response.text for response in responses if response and response.is_success), "")


def _size_at(place: SizePlace, server: Server, engine: Engine, setup_text: str) -> int:
    """0 if the place does not say."""
    if "settings" in place:
        return prod(_setting(name, engine, setup_text) for name in place["settings"])
    text = text_at(server, place["path"]) if "path" in place else server.log()
    # The last counts: TensorRT-LLM allocates a cache to measure with before the real one.
    matches = list(re.finditer(place["pattern"], text)) if "pattern" in place else []
    return prod(int(number.replace(",", "")) for number in matches[-1].groups()) if matches else 0


def _setting(name: str, engine: Engine, setup_text: str) -> int:
    """A setting's number in the command, the config or the effective config; or else its default, or 0."""
    # A wrapper has flags of its own, as in `srun -c 8 llama-server`.
    programs = engine.programs if name.startswith("-") else []
    start = min((setup_text.index(program) for program in programs if program in setup_text), default=0)
    spellings = "|".join(map(re.escape, [name, *engine.aliases.get(name, [])]))
    written = re.findall(rf"(?<![\w-])(?:{spellings})\"?[ =:]+(\d+)(?![\w.])", setup_text[start:])
    if written:
        return int(written[-1])
    defaults = (suspect.default for suspect in engine.suspects if suspect.name == name)
    return next((default for default in defaults if isinstance(default, int)), 0)
