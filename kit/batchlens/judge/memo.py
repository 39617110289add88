"""What has been worked out about a run's outputs, so that judging it again costs little."""

from collections.abc import Callable, Hashable
from typing import Any

from ..records import Label, Output, Reading
from .dossier import Dossier
from .evidence import Evidence
from .margins import Floats, Surprise, stretch_table, surprise
from .signs import signs
from .solo import Comparison, SoloRun


class Memo:
    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}

    def _once[Value](self, key: Hashable, work: Callable[[], Value]) -> Value:
        if key not in self._known:
            self._known[key] = work()
        value: Value = self._known[key]
        return value

    def signs(self, output: Output) -> list[Evidence]:
        return self._once(output.id, lambda: signs(output))

    def comparison(self, output: Output, solo: Output) -> Comparison:
        run = self._once(("solo run", solo.id), lambda: SoloRun(solo))
        text = (solo.id, output.body, output.finish_reason, output.max_tokens, output.counted_tokens)
        return self._once(text, lambda: run.compare(output))

    # A reading is kept beside its result, so that no other can come to have its id.
    def table(self, reading: Reading) -> Floats:
        return self._once(("table", id(reading)), lambda: (reading, stretch_table(reading)))[1]

    def label(self, dossier: Dossier, work: Callable[[], Label]) -> Label:
        """Of an output against which there is no evidence, so that its peers do not matter."""
        key = (dossier.output.id, id(dossier.reading), id(dossier.comparison), dossier.doubtful)
        return self._once(key, lambda: (dossier, work()))[1]

    def surprise(self, reading: Reading, scale: float) -> Surprise:
        return self._once((id(reading), scale), lambda: (reading, surprise(reading, scale)))[1]
