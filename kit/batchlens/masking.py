"""Keeping keys and tokens out of everything that is stored or shown."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .setups.setup import OMIT

MASK = "REDACTED"

# A name may be a credential's if it ends in one of these words, so max_tokens and --tokenizer are left alone.
_SURE_ENDING = (
    r"(?:api|account)[-_]?keys?|secret\w{0,20}|password|passwd|(?<=[-_])pwd|credentials?|authorization|cookie"
    r"|(?:hf|api|auth|access)_(?:token|key)_(?!path|file|dir)\w{1,20}"
)
_ENDING = rf"(?:{_SURE_ENDING}|(?<=[-_])(?:key|pass)|token)"
# Engines have tokens, passes and keys of their own. The word in front tells them from credentials.
_CREDENTIAL_KINDS = "access admin api auth bearer db github hf hub license ngc private refresh secret session ssl"
_SETTING_NAME = re.compile(
    r"(?i)(?<![a-z])(?:"
    r"(?:begin|bos|cls|draft|end|eos|eot|first|image|last|mask|next|pad|per|sep|special|start|stop|think|unk|video)"
    r"[-_]token"
    r"|(?:compile|first|forward|fusion|graph|multi|opt|second|single|two|warmup)[-_]pass"
    r"|(?:partition|routing|sort)[-_]key"
    r")\W*$"
)
_MAYBE_CREDENTIAL = re.compile(rf"(?i){_ENDING}$")
_CREDENTIAL = re.compile(
    rf"(?i)(?:{_SURE_ENDING}|(?:^-*|(?:{'|'.join(_CREDENTIAL_KINDS.split())})[-_]?)(?:key|pass|token))$"
)
_COUNT_NAME = re.compile(r"(?i)(?<![a-z])(?:max|min|num|per)[-_][\w-]*\W*$")
_SWITCH_VALUE = re.compile(r"(?i)on|off|true|false|none|null|auto")

_QUOTED = r"""(?<=\\")[^"\n]+?(?=\\")|(?<=")(?:\\.|[^"\n])+|(?<=')[^'\n]+"""  # in JSON within JSON, in JSON, in a shell
_VALUE = rf"""(?P<secret>{_QUOTED}|[^\s"',&;)\]}}]+)"""
_NAMED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"""\bcookie: (?P<secret>[\w.-]+=[^"'\n]+)""",
        rf"""--[\w-]{{0,40}}?{_ENDING}(?:[ =]+|["'], ?)["']?(?!-){_VALUE}""",
        rf"""{_ENDING}(?<! token)(?:\\?["']\s?[:=]\s?|=|: )\[?(?:\\?["'])?(?:Bearer |Basic )?{_VALUE}""",
        rf"[?&](?:key|sig|signature|auth)={_VALUE}",
        rf"""\b(?:sshpass +-p *|curl\b[^\n|;&]*? (?:-u|--user) +["']?[^\s:]+:)["']?{_VALUE}""",
        r"""api[-_]?keys?["']?[:=] ?\[["'][^"']*["'], ?["'](?P<secret>[^\]]+)["']\]""",  # the rest of a list
        r"://(?P<secret>[^/\s@]{1,500})@",
        r"\bBearer (?P<secret>[\w.~+/=-]{8,})",
    )
]
# A key has a long unbroken run of letters and digits, which a name such as hf_Meta-Llama-3-8B-Instruct lacks.
_KEY_SHAPED = re.compile(
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))"
    r"(?:sk-|hf_|gh[opsur]_|github_pat_|glpat-|nvapi-|xox[abp]-|AIza|AKIA)"
    r"(?=[\w-]{0,200}?[A-Za-z0-9]{16})[\w-]+"
)
_ORDINARY_WORD = re.compile(r"[A-Z]?[a-z]{1,16}|[A-Z]{1,16}")


class Redactor:
    """Masks by name in commands and logs, and by value everywhere: an engine may echo a key in any form."""

    def __init__(self, *sources: Any) -> None:
        self._secrets: set[str] = set()
        # A password such as `postgres` is also a word, which prompts and commands may use in its own right.
        self._words: set[str] = set()
        shell = {name: value for name, value in os.environ.items() if _may_be_secret(name, value)}
        for source in (shell, *sources):
            self._learn(source)

    def _learn(self, value: Any, name: str = "") -> None:
        if isinstance(value, Mapping):
            for key, item in value.items():
                self._learn(item, str(key))
        elif isinstance(value, list | tuple):
            flag = name
            for item in value:
                is_flag = isinstance(item, str) and item.startswith("-")
                flag = item if is_flag else flag
                self._learn(item, name if is_flag else flag)
        elif isinstance(value, str | int):
            matches = [match for pattern in _NAMED for match in pattern.finditer(str(value))]
            found = [match["secret"] for match in matches if not _matches_a_setting(match)]
            if _may_be_secret(name, value):
                found.append(str(value))
            self._remember([*found, *(part for secret in found for part in re.split("[,:]", secret))])

    def _remember(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            # Masking a short string wherever it occurs would mangle ordinary text.
            if len(secret) >= 8 and not secret.startswith("$") and secret != MASK:
                (self._words if _ORDINARY_WORD.fullmatch(secret) else self._secrets).add(secret)

    def prose(self, text: str) -> str:
        """For prompts and model output, where `token: x` is only text."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, MASK).replace(json.dumps(secret)[1:-1], MASK)
        return _KEY_SHAPED.sub(MASK, text)

    def text(self, text: str) -> str:
        """For logs and errors."""
        text = self._setting(text)
        for word in self._words:
            text = re.sub(rf"\b{word}\b", MASK, text)
        return text

    def _setting(self, text: str) -> str:
        for pattern in _NAMED:
            text = pattern.sub(_masked, text)
        return re.sub(rf"(?<![\w.]){re.escape(str(Path.home()))}/", "~/", self.prose(text))

    def value(self, value: Any, name: str = "") -> Any:
        """A masked copy of nested settings, or of a command's words."""
        if isinstance(value, Mapping):
            names = {key: self.prose(key) if isinstance(key, str) else key for key in value}  # a name may be a key too
            return {names[key]: self.value(item, str(key)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            before = [name, *(item if str(item).startswith("-") else name for item in value)]
            return [self.value(item, str(flag)) for item, flag in zip(value, before, strict=False)]
        if isinstance(value, str | int) and _may_be_secret(name, value):
            return value if str(value).startswith(("$", "--")) else MASK
        return self._setting(value) if isinstance(value, str) else value


def without_credentials(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A request with its credential fields masked, and all else as it was sent."""
    masked = dict(fields)
    for name, value in fields.items():
        if isinstance(value, Mapping):
            masked[name] = without_credentials(value)
        elif isinstance(value, str) and is_secret(str(name), value):
            masked[name] = MASK
    return masked


def is_secret(name: str, value: object) -> bool:
    """Whether a setting is surely a credential. One that only may be is masked, but can still be toggled."""
    return _may_be_secret(name, value) and bool(_CREDENTIAL.search(name) or re.search(r"[^\W_]{16}", str(value)))


def _may_be_secret(name: str, value: object) -> bool:
    return bool(_MAYBE_CREDENTIAL.search(name)) and not _is_setting(name, value)


def _is_setting(name: str, value: object) -> bool:
    """Such as `--stop-token 128009`, `--max-prefill-token 8192` or `--use-api-key off`."""
    if value == OMIT or _SWITCH_VALUE.fullmatch(str(value)) or _SETTING_NAME.search(name):
        return True
    return str(value).isdigit() and bool(_COUNT_NAME.search(name))


def _matches_a_setting(match: re.Match[str]) -> bool:
    name = match.string[max(0, match.start() - 40) : match.start("secret")]
    return _is_setting(name, match["secret"])


def _masked(match: re.Match[str]) -> str:
    if _matches_a_setting(match):
        return match[0]
    return match.string[match.start() : match.start("secret")] + MASK + match.string[match.end("secret") : match.end()]
