"""Keeping keys and tokens out of everything that is stored or shown."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .records import Output
from .setups.setup import OMIT

MASK = "REDACTED"
# A name that ends in one of these words, so that max_tokens and --tokenizer are left alone.
_WORDS = r"(?:api[-_]?keys?|(?<=[-_])(?:key|pass|pwd)|token|secret\w{0,20}|password|passwd|credentials?|authorization)"
_NOT_SECRET = r"(?<!eos_token)(?<!bos_token)(?<!pad_token)(?<!unk_token)(?<!per_token)"
_SECRET_NAME = re.compile(rf"{_WORDS}${_NOT_SECRET}", re.IGNORECASE)
_QUOTED = r"""(?<=\\")[^"\n]+?(?=\\")|(?<=")(?:\\.|[^"\n])+|(?<=')[^'\n]+"""  # in JSON within JSON, in JSON, in a shell
_VALUE = rf"""(?P<secret>{_QUOTED}|[^\s"',&;)\]}}]+)"""
# `--fusion-pass on` and `--max-prefill-token 8192` are settings, whatever their names end in.
_SETTING = re.compile(r"(?i)on|off|true|false|none|null|auto")
_COUNT = re.compile(r"(?i)(?<![a-z])(?:max|min|num|per)[-_][\w-]*\W*$")
_NAMED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"""--[\w-]{{0,40}}?{_WORDS}(?:[ =]+|["'], ?)["']?(?!-){_VALUE}""",
        rf"""{_WORDS}{_NOT_SECRET}(?<! token)(?:\\?["']\s?[:=]\s?|=|: )\[?(?:\\?["'])?(?:Bearer |Basic )?{_VALUE}""",
        rf"[?&](?:key|sig|signature|auth)={_VALUE}",
        r"://(?P<secret>[^/\s@]{1,500})@",
        r"\bBearer (?P<secret>[\w.~+/=-]{8,})",
    )
]
_KEY_SHAPED = re.compile(r"(?:sk-|hf_|ghp_|nvapi-)(?<!\w...)(?=[\w-]*[A-Z0-9])[\w-]{20,}")


class Redactor:
    """Masks by name in commands and logs, and by value everywhere: an engine may echo a key in any form."""

    def __init__(self, *sources: Any) -> None:
        self._secrets: set[str] = set()
        for source in ({name: value for name, value in os.environ.items() if _SECRET_NAME.search(name)}, *sources):
            self._learn(source)

    def _learn(self, value: Any, name: str = "") -> None:
        if isinstance(value, Mapping):
            for key, item in value.items():
                self._learn(item, str(key))
        elif isinstance(value, list | tuple):
            flag = name
            for item in value:
                flag = item if str(item).startswith("-") else flag
                self._learn(item, name if item is flag else flag)
        elif isinstance(value, str | int):
            found = [match["secret"] for pattern in _NAMED for match in pattern.finditer(str(value))]
            found += [str(value)] if is_secret(name, value) else []
            found += [part for secret in found for part in re.split("[,:]", secret)]
            # Masking a short word wherever it occurs would mangle ordinary text.
            self._secrets |= {s for s in found if len(s) >= 8 and not s.startswith("$") and s != MASK}

    def prose(self, text: str) -> str:
        """For prompts and model output, where `token: x` is only text."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, MASK).replace(json.dumps(secret)[1:-1], MASK)
        return _KEY_SHAPED.sub(MASK, text)

    def text(self, text: str) -> str:
        for pattern in _NAMED:
            text = pattern.sub(_masked, text)
        return re.sub(rf"(?<![\w.]){re.escape(str(Path.home()))}/", "~/", self.prose(text))

    def mask(self, output: Output) -> None:
        output.prompt, output.error = (
            output.prompt and self.prose(output.prompt),
            output.error and self.text(output.error),
        )
        if self.prose(body := output.body) != body:
            output.text, output.reasoning = self.prose(output.text), self.prose(output.reasoning)
            output.tool_calls, output.logprobs = self.value(output.tool_calls), None  # the tokens would spell it out

    def value(self, value: Any, name: str = "") -> Any:
        """A masked copy of nested settings, or of a command's words."""
        if isinstance(value, Mapping):
            return {key: self.value(item, str(key)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            before = [name, *(item if str(item).startswith("-") else name for item in value)]
            return [self.value(item, str(flag)) for item, flag in zip(value, before, strict=False)]
        if isinstance(value, str | int) and is_secret(name, value):
            return value if str(value).startswith(("$", "--")) else MASK
        return self.text(value) if isinstance(value, str) else value


def _is_setting(name: str, value: object) -> bool:
    count = str(value).isdigit() and bool(_COUNT.search(name))
    return count or value == OMIT or bool(_SETTING.fullmatch(str(value)))


def _masked(match: re.Match[str]) -> str:
    name, rest = match.string[match.start() : match.start("secret")], match.string[match.end("secret") : match.end()]
    whole_name = match.string[max(0, match.start() - 40) : match.start()] + name
    return match[0] if _is_setting(whole_name, match["secret"]) else name + MASK + rest


def is_secret(name: str, value: object) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _is_setting(name, value)
