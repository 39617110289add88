"""Which of the user's own settings the kit leaves as they are, and why.

Any engine's settings are told by their names and values. An engine's table adds the ones that these rules miss.
"""

import re
from collections.abc import Callable, Iterable

from ..masking import MASK, Redactor
from .settings import Setting, key_of
from .table import Engine, known_engines

KEY = "it may hold a key, or guard the server"
ADDRESS = "it is an address, or keeps the server off the network"
MODEL = "it says which model is served"
CAP = "a cap on the batch only hides a fault"
SHARE = "without it the server may take the whole machine"
CONFIG = "it names the config file"
STARTS = "the server may not start without it"
PLACE = "it chooses a device or a path"
UNSEEN = "it cannot change an output"
WORKERS = "`workers` sets it"
INACTIVE = "the engine reports it as off in the failing setup, so trials keep it off"

# Each pattern matches whole words of a name, in lower case and with hyphens. The first that matches gives the reason.
_BY_NAME = {
    KEY: r"api-?keys?|secrets?|passwords?|credentials?|auth\w*|ssl|tls|certs?|cors|allow|allowed|middleware"
    r"|secur\w+|sandbox|^root-path",
    SHARE: r"mem(?:ory)?-(?:utilization|fraction|percent|limit|bytes|share|size)|max-(?:\w+-)?memory|kvcache-space"
    r"|swap-space|offload-gb|num-(?:gpu-)?blocks|cache-max-entry-count|threads"
    r"|max-(?:model|seq|context|input|total)-(?:len|length|tokens)|context-(?:length|size|window)|session-len",
    ADDRESS: r"host(?:name)?$|ports?|ip|ipv[46]|addr|address|bind$|listen\w*|url|uri|endpoint|socket|uds|ifname"
    r"|interface|network|proxy|localhost|loopback|local$|local-only|private|public|expose|offline",
    MODEL: r"^m$|(?:^|\.)(?:served-)?(?:model|tokenizer|checkpoint|weights)s?(?:-(?:id|name|path|dir|repo|url))?$"
    r"|revision|hf-repo|hf-file|alias|mmproj$",
    CAP: r"max-batch(?:-size)?$|max-(?:num-)?(?:seqs|(?:running|concurrent)-requests|concurrency)|num-parallel",
    CONFIG: r"^config(?:-file|-path)?$",
    STARTS: r"trust-remote-code|load-format|config-format|tokenizer-mode|nnodes|node-rank",
    PLACE: r"devices?|device-ids?|gpus|gpu-ids?|gpu-layers|main-gpu|tensor-split|\w*path$|dir|directory|folder|home"
    r"|root|(?<!template-)file$|(?:hub|transformers|datasets)-cache|ld-preload",
    UNSEEN: r"^v+$|logs?|logging|loglevel|verbose|verbosity|quiet|debug|metrics|stats|telemetry|do-not-track|traces"
    r"|tracing|otlp|tqdm|timeout|webui|ui|docs|dev-mode|pythonunbuffered",
}
_ADDRESS_VALUE = re.compile(r"\{port\}|localhost|\b\d{1,3}(?:\.\d{1,3}){3}\b|::1|://")


def why_fixed(setting: Setting, engine: Engine) -> str | None:
    """Why no trial should remove a setting that the user wrote, or None if it may."""
    for name, reason in engine.fixed.items():
        if key_of(name, engine) == setting.key:
            return reason
    if MASK in str(Redactor().value(setting.value, setting.name)):
        return KEY
    if is_cap(setting.name, engine):
        return CAP
    if _is_among(setting.name, engine, lambda table: table.context):
        return SHARE
    if "{config}" in str(setting.value):
        return CONFIG
    name = ".".join(setting.key[1:]).replace("_", "-").lower()
    for reason, pattern in _BY_NAME.items():
        if reason == PLACE and isinstance(setting.value, bool):
            continue  # such as --fast-path
        if re.search(rf"\b(?:{pattern})\b", name):
            return reason
    return ADDRESS if _ADDRESS_VALUE.search(str(setting.value)) else None


def is_cap(name: str, engine: Engine) -> bool:
    """A cap on the batch size hides a fault without causing it."""
    return _is_among(name, engine, lambda table: table.caps)


def tables_for(engine: Engine) -> list[Engine]:
    """An unknown engine may use anyone's names."""
    return [engine] if engine.programs else [engine, *known_engines().values()]


def bare(name: str) -> str:
    return name.lstrip("-").replace("_", "-").lower()


def _is_among(name: str, engine: Engine, names_in: Callable[[Engine], Iterable[str]]) -> bool:
    for table in tables_for(engine):
        for known in names_in(table):
            if bare(name) in map(bare, [known, *table.aliases.get(known, [])]):
                return True
    return False
